import json

import pytest

import layouts
from cddmsl.cli.main import main
from cddmsl.common.paths import CONFIGS
from layouts import (
    WRITERS,
    Box,
    pictures,
    write,
    write_cityscapes,
    write_coco,
    write_foggy,
    write_folder,
    write_voc,
    write_yolo,
)


@pytest.fixture
def check(capsys):
    def run(path):
        status = main(["check", str(path), "--json"])
        findings = json.loads(capsys.readouterr().out)
        assert status == bool(findings["problems"])
        return findings

    return run


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    return path


def test_counts_leave_out_crowds(tmp_path, check):
    scene = pictures(2)
    scene[0].boxes.append(Box("car", 0, 0, 9, 9, "crowd"))
    findings = check(write_coco(tmp_path, scene))
    assert findings == {"images": 2, "boxes": {"car": 2, "person": 2}, "problems": [], "warnings": []}


def test_every_split_is_read_and_an_image_counts_once(tmp_path, check):
    first, second = pictures(2), pictures(3, seed=1)
    for split, scene in (("train", first), ("val", second), ("trainval", first + second)):
        write_voc(tmp_path, scene, split)
    findings = check(tmp_path)
    assert (findings["images"], findings["boxes"], findings["problems"]) == (5, {"car": 5, "person": 5}, [])


def test_an_absent_spare_split_and_a_shared_image_only_warn(tmp_path, check):
    write_yolo(tmp_path, pictures(2), "train")
    path = write_yolo(tmp_path, pictures(1), "val")
    findings = check(write(path, path.read_text() + "test: images/test\n"))
    assert findings["problems"] == []
    assert "images/test" in findings["warnings"][0]
    assert pictures(1)[0].stem in findings["warnings"][1]


@pytest.mark.parametrize(
    "name, labels, images",
    [
        ("voc", "Annotations/*", "JPEGImages/*"),
        ("coco", "annotations/*", "train/*"),
        ("bdd", "labels/*/*", "images/*/*/*"),
        ("cityscapes", "gtFine/*/*/*", "leftImg8bit/*/*/*"),
    ],
)
def test_a_broken_label_file_and_a_truncated_image_are_named_in_one_pass(tmp_path, check, name, labels, images):
    path = WRITERS[name](tmp_path, pictures(2))
    broken = [truncate(min(tmp_path.glob(pattern))) for pattern in (labels, images)]
    assert [problem.split(": ")[0] for problem in check(path)["problems"]] == list(map(str, broken))


def test_the_report_on_a_plain_folder(tmp_path, capsys):
    write(write_folder(tmp_path, pictures(2)) / "camera.nef", "")
    assert main(["check", str(tmp_path)]) == 0
    report = capsys.readouterr().out
    assert "camera.nef" in report and "2 images" in report


def test_a_config_has_its_twins_decoded_and_an_absent_test_domain_only_warns(tmp_path, monkeypatch, check):
    monkeypatch.setenv("CDDMSL_DATA", str(tmp_path))
    write_cityscapes(tmp_path / "cityscapes", pictures(2))
    write_cityscapes(tmp_path / "cityscapes", pictures(1, seed=1), "val")
    write_foggy(tmp_path / "cityscapes", pictures(1, seed=1), "val")
    twin = truncate(min(write_foggy(tmp_path / "cityscapes", pictures(2)).rglob("*0.02.png")))
    findings = check(CONFIGS / "cddmsl_city_foggy.py")
    assert findings["boxes"]["car"] == 2 + 3  # The test frame comes in three fog densities.
    assert any(problem.startswith(str(twin)) for problem in findings["problems"])
    assert "bdd100k" in str(findings["warnings"]) and "bdd100k" not in str(findings["problems"])


def test_an_empty_training_file_never_lets_the_validation_images_be_trained_on(tmp_path, capsys):
    for split, seed in (("train", 0), ("valid", 1)):
        (picture,) = layouts.pictures(1, seed=seed)
        layouts.write_folder(tmp_path / split, [picture])
        rows = f"filename,width,height,class,xmin,ymin,xmax,ymax\n{picture.stem}.jpg,96,64,car,5,5,30,30\n"
        layouts.write(tmp_path / split / "_annotations.csv", rows if split == "valid" else "")
    assert main(["check", str(tmp_path)]) == 1
    assert str(tmp_path / "train") in capsys.readouterr().out
    assert main(["check", str(tmp_path / "valid")]) == 0
