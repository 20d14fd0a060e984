import json

import pytest

import layouts
from cddmsl.captioning.captions import from_labels, read_captions
from cddmsl.common.errors import InputError
from cddmsl.datasets.sets import load_set

PICTURES = layouts.pictures(5)
RAW = {f"{picture.stem}.jpg": [f"A café , number {n} .", f"two  dogs by {n}\n"] for n, picture in enumerate(PICTURES)}
CLEAN = {name: [f"A café, number {n}.", f"two dogs by {n}."] for n, name in enumerate(RAW)}
HELD_OUT = list(RAW)[1:3]


def coco(root):
    images = [{"id": n, "file_name": name} for n, name in enumerate(RAW)]
    captions = [{"image_id": n, "caption": text} for n, name in enumerate(RAW) for text in RAW[name]]
    layouts.write(root / "annotations/captions_train2017.json", {"images": images, "annotations": captions})
    return root / "annotations/captions_train2017.json"


def karpathy(root):
    images = [
        {"filepath": "pictures", "filename": name, "sentences": [{"raw": text} for text in texts]}
        | {"split": "val" if name in HELD_OUT else "restval"}
        for name, texts in RAW.items()
    ]
    (root / "dataset_coco.json").write_text(json.dumps({"images": images}), "utf-8-sig")
    return root / "dataset_coco.json"


def flickr(root, gap="\t", end="\n", encoding="utf-8"):
    lines = [f"{name}#{n}{gap}{text.strip()}" for name, texts in RAW.items() for n, text in enumerate(texts)]
    (root / "Flickr8k.token.txt").write_bytes(end.join(lines).encode(encoding))
    (root / "Flickr_8k.testImages.txt").write_bytes(end.join(HELD_OUT).upper().encode(encoding))
    return root / "Flickr8k.token.txt"


def flickr_from_windows(root):
    return flickr(root, " ", " \r\n\r\n", "utf-8-sig").parent


@pytest.fixture
def root(tmp_path):
    layouts.write_folder(tmp_path / "pictures", PICTURES)
    return tmp_path


@pytest.mark.parametrize("write", [coco, karpathy, flickr, flickr_from_windows])
def test_every_format_gives_the_same_captions(write, root):
    train, held_out, absent = read_captions(write(root))
    assert {image.name: texts for image, texts in (train | held_out).items()} == CLEAN
    assert (len(train), len(held_out), absent) == (3, 2, 0)
    assert write is coco or [image.name for image in held_out] == HELD_OUT


def test_absent_pictures_are_counted_or_refused(root):
    images = sorted((root / "pictures").iterdir())
    images[0].unlink()
    assert read_captions(coco(root)).absent == 1
    images[1].unlink()
    with pytest.raises(InputError, match=rf"lacks 2 of the 5 images.*{images[1].name}.*--images"):
        read_captions(coco(root))


@pytest.mark.parametrize(
    ("name", "content"), [("a.json", '{"images": ['), ("a.json", "[1]"), ("a.json", "{}"), ("a.txt", "no number")]
)
def test_another_kind_of_file_is_named(name, content, root):
    (root / name).write_text(content)
    with pytest.raises(InputError, match=name):
        read_captions(root / name)


def test_sentences_from_labels_name_the_largest_first(tmp_path):
    pictures = layouts.pictures(3)
    small = [layouts.Box("bus", 1, 1, 9, 9), layouts.Box("bus", 9, 9, 18, 18), layouts.Box("tvmonitor", 1, 1, 5, 5)]
    pictures[1].boxes = [*small, layouts.Box("aeroplane", 1, 1, 60, 60)]
    captions = from_labels([load_set({"path": layouts.write_voc(tmp_path, pictures)}, "train")])
    assert list(captions.train.values()) == [
        ["A picture of an airplane, two buses and a tv monitor.", "A picture of an airplane."]
    ]
