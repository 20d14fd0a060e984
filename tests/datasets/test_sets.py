import os
import subprocess
import sys

import pytest

from cddmsl.common.errors import InputError
from cddmsl.common.names import ClassList
from cddmsl.datasets.formats.files import Files
from cddmsl.datasets.sets import load_set, load_training_sets, missing, unlabelled_images
from layouts import WRITERS, pictures, write, write_cityscapes, write_coco, write_foggy, write_folder, write_voc


def test_sets_in_two_formats_share_one_class_list(tmp_path):
    specs = {
        "a": {"path": write_voc(tmp_path / "a", pictures(2, ("aeroplane", "dog")))},
        "b": {"path": write_coco(tmp_path / "b", pictures(2, ("Car", "airplane")))},
    }
    a, b = load_training_sets(specs, ClassList(["car", "aeroplane"])).values()
    assert (a.records[0].labels.tolist(), b.records[0].labels.tolist()) == ([1], [0, 1])
    assert a.dropped == {"dog": 2} and "dog 2" in a.summary()


def test_a_misspelt_class_stops_with_the_nearest_name(tmp_path):
    with pytest.raises(InputError, match=r"'persn'.*'person'"):
        load_training_sets({"a": {"path": write_voc(tmp_path, pictures())}}, ClassList(["persn", "car"]))


def test_a_declared_class_needs_no_boxes(tmp_path):
    sets = load_training_sets({"a": {"path": write_cityscapes(tmp_path, pictures())}}, ClassList(["train", "car"]))
    assert sets["a"].box_counts() == {"train": 0, "car": 4}
    assert sets["a"].annotated == {1}


@pytest.mark.parametrize("name", ["voc", "yolo", "coco"])
def test_names_that_one_file_tells_apart_stay_apart(tmp_path, name):
    spec = {"path": WRITERS[name](tmp_path, pictures(2, ("K", "k", "1_11", "11_1")))}
    assert load_set(spec, "train").box_counts() == {"K": 1, "k": 1, "1_11": 1, "11_1": 1}
    assert load_set(spec, "train", ClassList(["k"])).box_counts() == {"k": 1}


def test_names_typed_in_different_files_merge_unless_both_are_asked_for(tmp_path):
    spec = {"path": write_voc(tmp_path, pictures(2, ("Car", "dog", "car", "dog")))}
    assert load_set(spec, "train").box_counts() == {"Car": 2, "dog": 2}
    assert load_set(spec, "train", ClassList(["car"])).box_counts() == {"car": 2}
    assert load_set(spec, "train", ClassList(["car", "Car"])).box_counts() == {"car": 1, "Car": 1}


def test_all_sets_report_at_once(tmp_path):
    specs = {
        "absent": {"path": tmp_path / "absent"},
        "other classes": {"path": write_coco(tmp_path / "coco", pictures())},
        "no labels": {"path": write_folder(tmp_path / "plain", pictures())},
    }
    with pytest.raises(InputError) as caught:
        load_training_sets(specs, ClassList(["dog"]))
    causes = ("absent:", "car, person", "plain:")
    assert all(cause in problem for cause, problem in zip(causes, caught.value.args, strict=True))


@pytest.mark.parametrize(
    "option, cause", [({"exfi": False}, "unknown options"), ({"exif": "no"}, "exif"), ({"beta": 0.02}, "no option")]
)
def test_a_wrong_option_is_refused(tmp_path, option, cause):
    with pytest.raises(InputError, match=cause):
        load_set({"path": write_voc(tmp_path, pictures()), **option}, "train")


@pytest.mark.parametrize(
    "spec, pieces",
    [
        ({"path": "bdd100k", "split": "val"}, ["bdd100k/labels/det_20/det_val.json", "bdd100k/images/100k/val"]),
        ({"path": "c/leftImg8bit_foggy/val", "beta": 0.02}, ["c/leftImg8bit_foggy/val", "c/gtFine/val"]),
        ({"path": "art/ImageSets/Main/a.txt"}, ["art/ImageSets/Main/a.txt", "art/JPEGImages", "art/Annotations"]),
        ({"path": "rain/instances.json"}, ["rain/instances.json", "rain/images"]),
        ({"path": "roads/data.yaml"}, ["roads/data.yaml"]),
    ],
)
def test_each_absent_piece_is_named_with_its_publisher(tmp_path, monkeypatch, spec, pieces):
    monkeypatch.setenv("CDDMSL_DATA", str(tmp_path))
    lines = missing(spec | {"source": "its owner"})
    assert [line.split(": ")[0] for line in lines] == [str(tmp_path / piece) for piece in pieces]
    assert all("its owner" in line for line in lines)


@pytest.mark.parametrize("name", ["voc", "yolo", "cityscapes", "bdd"])
def test_unlabelled_images_are_the_training_split_and_no_label_is_opened(tmp_path, monkeypatch, name):
    for seed, split in enumerate(("train", "val")):
        WRITERS[name](tmp_path, pictures(2, seed=seed), split)
    opened, original = [], type(tmp_path).open
    monkeypatch.setattr(type(tmp_path), "open", lambda p, *a, **k: opened.append(p.name) or original(p, *a, **k))
    found = unlabelled_images({"path": tmp_path})
    assert [path.stem.removesuffix("_leftImg8bit") for path in found] == [picture.stem for picture in pictures(2)]
    assert set(opened) <= {"train.txt", "data.yaml", ".written-by-predict", ".written-by-stylize"}


def test_foggy_images_need_no_labels(tmp_path):
    spec = {"path": write_foggy(tmp_path, pictures(2)), "beta": 0.01}
    assert (len(missing(spec)), missing(spec, labelled=False)) == (1, [])
    found = unlabelled_images(spec)
    assert [path.stem[-4:] for path in found] == ["0.01", "0.01"]


def test_a_label_file_or_an_empty_folder_is_no_unlabelled_domain(tmp_path):
    with pytest.raises(InputError, match="has no images"):
        unlabelled_images({"path": tmp_path})
    with pytest.raises(InputError, match="never opened"):
        unlabelled_images({"path": write_coco(tmp_path, pictures())})


@pytest.mark.parametrize("name", WRITERS)
def test_a_second_start_reads_no_image_and_a_change_is_noticed(tmp_path, monkeypatch, name):
    spec = {"path": WRITERS[name](tmp_path / "set", pictures(2))}
    first = load_set(spec, "train")
    with monkeypatch.context() as patch:
        patch.delattr(Files, "header")
        second = load_set(spec, "train")
    assert second.summary() == first.summary()
    assert [record.boxes.tolist() for record in second.records] == [record.boxes.tolist() for record in first.records]
    WRITERS[name](tmp_path / "set", pictures(3))
    assert len(load_set(spec, "train").records) == 3


def test_an_edit_that_keeps_size_and_date_is_noticed(tmp_path):
    spec = {"path": write_voc(tmp_path / "set", pictures())}
    load_set(spec, "train")
    file = next(tmp_path.glob("set/Annotations/*"))
    before = file.stat()
    while file.stat().st_ctime_ns == before.st_ctime_ns:  # The file system's clock ticks coarsely.
        file.write_text(file.read_text().replace("car", "cat"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert load_set(spec, "train").box_counts() == {"car": 3, "cat": 1, "person": 4}


def test_a_damaged_or_unwritable_cache_changes_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    spec = {"path": write_voc(tmp_path / "set", pictures())}
    summary = load_set(spec, "train").summary()
    (entry,) = tmp_path.glob("cache/cddmsl/annotations/*")
    entry.write_bytes(entry.read_bytes().replace(b"person", b"parson"))
    assert load_set(spec, "train").summary() == summary
    monkeypatch.setenv("XDG_CACHE_HOME", str(write(tmp_path / "a file", "")))
    assert load_set(spec, "train").summary() == summary


def test_reading_imports_no_training_library():
    code = "import sys, cddmsl.datasets.checking"
    code += "; print({'torch', 'mmengine', 'mmdet', 'av', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
