import codecs
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from cddmsl.common.errors import InputError
from cddmsl.common.names import PRESETS, ClassList
from cddmsl.datasets.records import Kind
from cddmsl.datasets.sets import load_set, missing
from layouts import (
    WRITERS,
    Box,
    Picture,
    pictures,
    write,
    write_bdd,
    write_cityscapes,
    write_coco,
    write_foggy,
    write_folder,
    write_voc,
    write_yolo,
)

CLASSES = ClassList(PRESETS["cityscapes"])
PICTURES = pictures(3)
REAL = Path(__file__).resolve().parents[3] / "shared/data"


def load(path, role="train", **options):
    return load_set({"path": path, **options}, role, CLASSES)


def boxes(loaded):
    return [
        sorted(
            Box(loaded.classes[label], *box.round(6).tolist(), Kind(kind).name.lower())
            for box, label, kind in zip(record.boxes, record.labels, record.kinds, strict=True)
        )
        for record in loaded.records
    ]


def expected(written=PICTURES):
    return [sorted(picture.boxes) for picture in written]


def one(*objects):
    return [Picture("a", np.zeros((64, 96, 3), np.uint8), list(objects))]


def problems(path, **options):
    with pytest.raises(InputError) as caught:
        load(path, **options)
    return caught.value.args


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


@st.composite
def scenes(draw):
    width, height = draw(st.integers(12, 80)), draw(st.integers(2, 60))
    drawn = []
    for number in range(draw(st.integers(1, 3))):
        # Without column 1, no box is VOC's placeholder.
        column = st.sampled_from([0, *range(2, width)])
        columns = draw(st.lists(column, min_size=0 if number else 2, max_size=8, unique=True))
        picture = Picture(f"town_0_{number}", np.zeros((height, width, 3), np.uint8))
        for x1, x2 in map(sorted, zip(columns[::2], columns[1::2], strict=False)):
            y1, y2 = sorted(draw(st.lists(st.integers(0, height - 1), min_size=2, max_size=2, unique=True)))
            picture.boxes.append(Box(draw(st.sampled_from(CLASSES.names)), x1, y1, x2, y2))
        drawn.append(picture)
    return drawn


@settings(max_examples=20, deadline=None, derandomize=True)
@given(scenes())
def test_the_same_boxes_give_the_same_records_in_every_format(scene):
    with tempfile.TemporaryDirectory() as root:
        for name, writer in WRITERS.items():
            loaded = load(writer(Path(root, name), scene))
            assert boxes(loaded) == expected(scene)
            assert [record.size for record in loaded.records] == [picture.size for picture in scene]
            first = loaded.records[0]
            assert (first.boxes.dtype, first.labels.dtype, first.kinds.dtype) == (np.float64, np.int64, np.uint8)


@pytest.mark.parametrize("name", WRITERS)
def test_files_as_windows_and_macos_leave_them(tmp_path, name):
    root = tmp_path / "Mes données 数据"
    path = WRITERS[name](root, PICTURES)
    for file in [file for file in root.rglob("*") if file.is_file()]:
        file.with_name(f"._{file.name}").write_bytes(b"\0\5\26\7")
        if file.suffix not in (".jpg", ".png"):
            text = file.read_text().replace("car", "Car").replace("\n", " \r\n\r\n")
            file.write_bytes(codecs.BOM_UTF8 + text.encode())
        if file != path:
            file.rename(file.with_suffix(file.suffix.upper()))
    loaded = load(path)
    assert boxes(loaded) == expected()
    assert not loaded.warnings


@pytest.mark.parametrize("name", ["coco", "voc", "yolo", "bdd"])
def test_fractional_coordinates_are_kept_and_flat_boxes_counted(tmp_path, name):
    box = Box("car", 1.25, 2.5, 30.75, 40.125)
    loaded = load(WRITERS[name](tmp_path, one(box, Box("car", 5, 5, 5, 20))))
    assert boxes(loaded) == [[box]]
    assert loaded.left_out == {"boxes without area": 1}


@pytest.mark.parametrize(
    "name, kind", [("coco", "crowd"), ("bdd", "crowd"), ("cityscapes", "crowd"), ("voc", "difficult")]
)
def test_crowds_and_difficult_boxes_keep_their_kind(tmp_path, name, kind):
    scene = one(Box("car", 1, 2, 30, 40), Box("person", 40, 2, 60, 40, kind))
    loaded = load(WRITERS[name](tmp_path, scene))
    assert boxes(loaded) == expected(scene)
    assert loaded.box_counts()["person"] == (kind == "difficult")


@pytest.mark.parametrize("name", WRITERS)
def test_the_data_sets_own_folder_is_enough(tmp_path, name):
    WRITERS[name](tmp_path, PICTURES, "train")
    assert boxes(load(tmp_path)) == expected()


@pytest.mark.parametrize("name", ["voc", "yolo", "cityscapes", "bdd"])
def test_the_role_or_the_option_chooses_the_split(tmp_path, name):
    WRITERS[name](tmp_path, PICTURES, "train")
    WRITERS[name](tmp_path, pictures(2, seed=1), "val")
    chosen = [load(tmp_path, "train"), load(tmp_path, "test"), load(tmp_path, "train", split="val")]
    assert [(loaded.split, len(loaded.records)) for loaded in chosen] == [("train", 3), ("val", 2), ("val", 2)]


def test_coco_needs_no_order_area_iscrowd_or_particular_ids(tmp_path):
    path = write_coco(tmp_path, PICTURES)
    content = json.loads(path.read_text())
    for entry in content["images"] + content["categories"]:
        entry["id"] -= 1
    for item in content["annotations"]:
        item.update(image_id=str(item["image_id"] - 1), category_id=item["category_id"] - 1.0)
        del item["area"], item["iscrowd"], item["id"]
    content["annotations"][0]["iscrowd"], content["annotations"][1]["iscrowd"] = 0.0, "0"
    for image in content["images"]:
        image["file_name"] = "C:\\photos\\" + image["file_name"]
    assert boxes(load(write(path, {key: entries[::-1] for key, entries in content.items()}))) == expected()


def test_coco_lists_every_bad_entry(tmp_path):
    path = write_coco(tmp_path, PICTURES)
    content = json.loads(path.read_text())
    for item, fault in zip(content["annotations"], ({"bbox": [1]}, {"image_id": 9}, {"category_id": 8}), strict=False):
        item.update(fault)
    content["images"][2]["file_name"] = "gone.jpg"
    found = problems(write(path, content))
    for problem, words in zip(found, ("annotations[0]", "image has the id 9", "id 8", "gone.jpg"), strict=True):
        assert words in problem and path.name in problem


def test_coco_images_may_lie_anywhere_with_the_option(tmp_path):
    path = write_coco(tmp_path, PICTURES)
    (tmp_path / "far").mkdir()
    (tmp_path / "train").rename(tmp_path / "far/away")
    assert "option `images`" in problems(path)[0]
    assert boxes(load(path, images=tmp_path / "far/away")) == expected()


def test_voc_takes_one_from_the_near_edges_only_and_skips_parts(tmp_path):
    path = write_voc(tmp_path, one())
    box = "<bndbox><xmin>1</xmin><ymin>3</ymin><xmax>10</xmax><ymax>20</ymax></bndbox>"
    item = f"<name> Person </name><difficult>Unspecified</difficult><part><name>hand</name>{box}</part>{box}"
    write(tmp_path / "Annotations/a.xml", f"<annotation><object>{item}</object></annotation>")
    assert boxes(load(path)) == [[Box("person", 0, 2, 10, 20)]]


def test_voc_finds_images_by_stem_and_refuses_two(tmp_path):
    path = write_voc(tmp_path, PICTURES)
    shutil.rmtree(tmp_path / "JPEGImages")
    write_folder(tmp_path / "JPEGImages", PICTURES, ".png")
    assert boxes(load(path)) == expected()
    write_folder(tmp_path / "JPEGImages", PICTURES[:1], ".jpg")
    assert f"{PICTURES[0].stem}.jpg or {PICTURES[0].stem}.png" in problems(path)[0]


def test_voc_as_labelling_tools_save_it_beside_the_images(tmp_path):
    write_voc(tmp_path / "voc", PICTURES)
    shutil.copytree(tmp_path / "voc/Annotations", tmp_path / "flat")
    loaded = load(write_folder(tmp_path / "flat", PICTURES + pictures(1, seed=5)))
    assert boxes(loaded) == expected()
    assert f"{pictures(1, seed=5)[0].stem}.jpg" in loaded.summary()


def test_voc_lists_every_bad_file(tmp_path):
    path = write_voc(tmp_path, pictures(5))
    files = sorted(tmp_path.glob("Annotations/*"))
    edit(files[0], "</annotation>", "")
    edit(files[1], "<difficult>0", "<difficult>maybe")
    edit(files[2], "<xmin>", "<xmin>left ")
    edit(files[3], "<annotation>", '<!DOCTYPE annotation [<!ENTITY a "b">]><annotation>')
    files[4].unlink()
    causes = ("not valid XML", "'maybe'", "xmin must be a number", "entities", "is missing")
    for problem, file, cause in zip(problems(path), files, causes, strict=True):
        assert file.name in problem and cause in problem


def test_a_list_of_placeholder_boxes_is_refused(tmp_path):
    assert "unlabelled images only" in problems(write_voc(tmp_path, one(Box("car", 0, 0, 1, 1)), "extra"))[0]


def test_a_box_outside_its_image_is_only_kept_for_testing(tmp_path):
    scene = one(Box("car", 1, 2, 120, 40), Box("car", 100, 2, 120, 40))
    path = write_voc(tmp_path, scene)
    assert (boxes(load(path, "test")), boxes(load(path, "train"))) == (expected(scene), [scene[0].boxes[:1]])


@pytest.mark.parametrize("name", ["coco", "voc"])
def test_boxes_follow_a_resized_image_and_other_shapes_are_left_out_or_refused(tmp_path, name):
    scene = pictures(4)
    path = WRITERS[name](tmp_path, scene)
    images = sorted(tmp_path.rglob("*.jpg"))
    write(images[0], np.zeros((32, 48, 3), np.uint8))
    write(images[3], np.zeros((64, 64, 3), np.uint8))
    loaded = load(path)
    halved = sorted(Box(box.name, *(value / 2 for value in box[1:5])) for box in scene[0].boxes)
    assert boxes(loaded) == [halved, *expected(scene[1:3])]
    assert images[0].name in loaded.summary() and images[3].name in loaded.summary()
    write(images[2], np.zeros((96, 64, 3), np.uint8))
    assert [problem.split()[0] for problem in problems(path)] == list(map(str, images[2:]))


def test_an_annotated_size_that_the_boxes_contradict_is_ignored(tmp_path):
    path = write_coco(tmp_path, PICTURES)
    write(path, path.read_text().replace('"width": 96, "height": 64', '"width": 48, "height": 32'))
    assert boxes(load(path)) == expected()


def white_box(image):
    return Box("car", *image.convert("L").point(lambda level: 255 * (level > 128)).getbbox())


@pytest.mark.parametrize("exif", [True, False])
@pytest.mark.parametrize("on_stored", [range(1, 9), (5, 6), ()])
def test_boxes_fit_turned_photos_in_whichever_frame_they_were_drawn(tmp_path, exif, on_stored):
    scene, right, tags = [], [], Image.Exif()
    (tmp_path / "photos").mkdir()
    # Orientations 2 to 4 keep the size, so their frame is known only where the whole set agrees.
    for orientation in range(1 if len(on_stored) == 8 else 5, 9):
        image, tags[274] = Image.new("RGB", (96, 64)), orientation
        image.paste("white", (8, 16, 40, 24))
        image.save(file := tmp_path / f"photos/{orientation}.jpg", exif=tags)
        with Image.open(file) as stored:
            displayed = ImageOps.exif_transpose(stored)
        labelled = image if orientation in on_stored else displayed
        scene.append(Picture(file.stem, np.asarray(labelled), [white_box(labelled)]))
        right.append([white_box(displayed if exif else image)])
    assert boxes(load(write_coco(tmp_path / "set", scene), images=tmp_path / "photos", exif=exif)) == right


def test_yolo_in_roboflows_layout_with_a_polygon_and_a_missing_label_file(tmp_path):
    write_folder(tmp_path / "valid/images", PICTURES[:2])
    write(tmp_path / f"valid/labels/{PICTURES[0].stem}.txt", "1 0.25 0.5 0.5 0.25 0.75 0.75")
    write(tmp_path / "valid/labels/stray.txt", "")
    path = write(tmp_path / "data.yaml", "train: ../train/images\nval: ../valid/images\nnc: 2\nnames: [no, car]")
    loaded = load(path, "test")
    assert boxes(loaded) == [[Box("car", 24, 16, 72, 48)], []]
    assert loaded.declared == ("no", "car")
    assert f"{PICTURES[1].stem}.jpg" in loaded.summary() and "stray.txt" in loaded.summary()


def test_yolo_with_an_image_list_and_another_machines_root(tmp_path):
    path = write_yolo(tmp_path, PICTURES)
    write(tmp_path / "list.txt", "".join(f".\\images\\train\\{picture.stem}.jpg\n" for picture in PICTURES))
    write(path, "path: D:\\sets\\mine\ntrain: list.txt\nval:\nnames:\n  1: person\n  0: car\n")
    assert boxes(load(path, "test")) == expected()


def test_yolo_lists_every_bad_line(tmp_path):
    path = write_yolo(tmp_path, one(Box("car", 1, 2, 30, 40)))
    write(
        tmp_path / "labels/train/a.txt", "3 .5 .5 .1 .1\n0 48 32 10 10\n0 0,5 0,5 0,1 0,1\n0 .5 .5 .1\n0 nan .5 .1 .1"
    )
    causes = ("number 3", "fractions", "decimal points", "4 values", "fractions")
    for line, (problem, cause) in enumerate(zip(problems(path), causes, strict=True), 1):
        assert f"a.txt, line {line}" in problem and cause in problem


def test_cityscapes_counts_what_it_does_not_score(tmp_path):
    scene = one(Box("car", 1, 2, 30, 40), Box("caravan", 40, 2, 60, 40), Box("bus", 70, 2, 70, 40))
    loaded = load_set({"path": write_cityscapes(tmp_path, scene)}, "train")
    assert loaded.classes == PRESETS["cityscapes"]
    assert boxes(loaded) == [scene[0].boxes[:1]]
    assert sum(loaded.left_out.values()) == 2


def test_foggy_cityscapes_records_its_betas(tmp_path):
    write_cityscapes(tmp_path, PICTURES, "val")
    path = write_foggy(tmp_path, PICTURES, "val")
    dense, every = load(path, beta=0.02), load(path, beta="all")
    assert (dense.split, boxes(dense)) == ("val, beta 0.02", expected())
    assert (every.split, len(every.records)) == ("val, beta 0.005 + 0.01 + 0.02", 9)
    assert "[0.005, 0.01, 0.02]" in problems(path, beta=0.2)[0]


@pytest.mark.parametrize("release", ["2020", "2018", "per-image"])
def test_every_bdd_release_is_found_from_its_root(tmp_path, release):
    scene = pictures(3, ("person", "bicycle", "motorcycle"))
    scene[1].timeofday = "night"
    path = write_bdd(tmp_path, scene, "val", release)
    assert missing({"path": tmp_path, "split": "val"}) == []
    assert boxes(load(tmp_path, split="val")) == boxes(load(path)) == expected(scene)
    daytime = load(tmp_path, split="val", timeofday="daytime")
    assert (daytime.split, boxes(daytime), daytime.warnings) == ("val, daytime", expected(scene[::2]), {})
    assert "['daytime', 'night']" in problems(path, timeofday="day")[0]


@pytest.mark.parametrize("wrapped", [False, True])
def test_bdd_lanes_ignore_regions_and_frames_without_labels(tmp_path, wrapped):
    path = write_bdd(tmp_path, pictures(4))
    frames = json.loads(path.read_text())[:3]
    box = {"x1": 1, "y1": 2, "x2": 3, "y2": 4}
    labels = [{"category": "car", "box2d": box}, {"category": "other person", "box2d": box}, {"category": "lane"}]
    frames[0]["labels"], frames[1]["labels"] = labels, None
    del frames[2]["labels"]
    loaded = load(write(path, {"frames": frames, "config": {}} if wrapped else frames))
    assert boxes(loaded) == [[Box("car", 1, 2, 3, 4), Box("person", 1, 2, 3, 4, "crowd")], [], []]
    assert sum(loaded.left_out.values()) == 1 and pictures(4)[3].stem in str(loaded.warnings)


@pytest.mark.parametrize("name, head", [("coco", '{"images": [], "info": '), ("bdd", ""), ("yolo", "names: ")])
def test_deep_nesting_is_refused(tmp_path, name, head):
    path = write(WRITERS[name](tmp_path, PICTURES), head + "[" * 100_000 + "]" * 100_000)
    assert "nested too deeply" in problems(path)[0]


@pytest.mark.parametrize("name", ["coco", "voc", "yolo", "bdd"])
def test_utf16_is_refused_with_the_mend(tmp_path, name):
    path = WRITERS[name](tmp_path, PICTURES)
    path.write_text(path.read_text(), encoding="utf-16")
    assert "UTF-8" in problems(path)[0]


@pytest.mark.parametrize("name", ["coco", "bdd", "yolo"])
def test_an_empty_label_file_is_named(tmp_path, name):
    path = write(WRITERS[name](tmp_path, PICTURES), "")
    assert problems(path)[0].startswith(f"{path}: is not")


@pytest.mark.skipif(not REAL.is_dir(), reason="needs the real sample sets")
@pytest.mark.parametrize(
    "path, images, objects",
    [("paintings", 200, 445), ("drawings", 191, 207), ("weather", 200, 1805), ("roads/data.yaml", 50, 901)],
)
def test_real_sets_give_their_published_counts(path, images, objects):
    records = load_set({"path": REAL / path}, "test").records
    assert (len(records), sum(len(record.labels) for record in records)) == (images, objects)
