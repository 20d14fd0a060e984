import json
import shutil

import pytest

import layouts
import tiny
from cddmsl.cli.main import main


@pytest.fixture
def own_data(tiny_tree, tmp_path, monkeypatch):
    monkeypatch.setenv("CDDMSL_DATA", str(tmp_path / "data"))
    return shutil.copytree(tiny_tree, tmp_path / "data")


def test_one_message_lists_all_that_is_missing(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("CDDMSL_DATA", str(tmp_path))
    assert main(["train", str(tiny.CITY), "--work-dir", str(tmp_path / "run")]) == 1
    message = capsys.readouterr().err
    places = [
        "cityscapes/leftImg8bit/train",
        "cityscapes/leftImg8bit_foggy/train",
        "bdd100k",
        tiny.ENCODER,
        tiny.MAPPER,
    ]
    assert all(str(tmp_path / place) in message for place in places)
    assert all(word in message for word in ("cityscapes-dataset.com", "microsoft/RegionCLIP", "train-mapper"))


def test_an_absent_test_domain_is_named_and_skipped(own_data, tmp_path, capsys):
    shutil.rmtree(own_data / "bdd100k")
    assert tiny.command("train", tiny.CITY, "--work-dir", tmp_path) == 0
    assert "bdd is skipped" in capsys.readouterr().out
    assert list(json.loads((tmp_path / "metrics.json").read_text())) == ["foggy"]
    assert tiny.command("test", tiny.CITY, tmp_path / "iter_4.pth", "--work-dir", tmp_path, "--domains", "bdd") == 1


def test_training_needs_no_test_domain_and_no_foggy_label(own_data, tmp_path):
    for folder in ("bdd100k", "cityscapes/leftImg8bit_foggy/val", "cityscapes/gtFine/val"):
        shutil.rmtree(own_data / folder)
    assert tiny.command("train", tiny.CITY, "--work-dir", tmp_path) == 0
    assert (tmp_path / "iter_4.pth").exists()


@pytest.mark.parametrize(
    ("config", "test_images", "copy"),
    [
        (tiny.ART, "drawings/images/*", "paintings-unlabelled/renamed.jpg"),
        (tiny.ART, "paintings/images/*", "coco/images/*"),
        (tiny.CITY, "cityscapes/leftImg8bit_foggy/val/*/*", "cityscapes/leftImg8bit_foggy/train/*/*0.02.png"),
    ],
    ids=["unlabelled", "labelled", "twin"],
)
def test_a_test_image_is_never_trained_on(config, test_images, copy, own_data, tmp_path, capsys):
    tested, seen = next(own_data.glob(test_images)), next(own_data.glob(copy), own_data / copy)
    shutil.copy(tested, seen)
    assert tiny.command("train", config, "--work-dir", tmp_path / "run") == 1
    assert f"{seen} is trained on, but it is the same picture as the test image {tested}" in capsys.readouterr().err
    assert not list((tmp_path / "run").glob("*.pth"))


def test_a_picture_that_breaks_in_a_loader_worker_is_named_without_a_traceback(own_data, tmp_path, capsys):
    broken = next(own_data.glob("cityscapes/leftImg8bit/train/*/*"))
    broken.write_bytes(broken.read_bytes()[:900])
    assert tiny.command("train", tiny.CITY, "--work-dir", tmp_path, options={"train_dataloader.num_workers": 1}) == 1
    message = capsys.readouterr().err
    assert str(broken) in message
    assert "Traceback" not in message


def test_check_lists_every_problem_of_a_config_in_one_pass(own_data, capsys):
    assert main(["check", str(tiny.ART)]) == 0
    capsys.readouterr()
    xml, image = next(own_data.glob("voc/Annotations/*_000004_*")), next(own_data.glob("paintings-unlabelled/*"))
    image.write_bytes(image.read_bytes()[:900])
    layouts.write(xml, "<annotation>")
    layouts.write(own_data / "drawings/instances.json", '{"images": [')
    assert main(["check", str(tiny.ART), "--json"]) == 1
    problems = "\n".join(json.loads(capsys.readouterr().out)["problems"])
    assert all(str(file) in problems for file in (xml, image, own_data / "drawings/instances.json"))


@pytest.mark.parametrize(
    ("key", "value", "named"),
    [
        ("model.objectives.contrastive.temprature", 1, "temprature"),
        ("model.roi_head.type", "TextHead", "TextHead"),
        ("model.classes", ["person", "ridre"], "Did you mean 'rider'"),
        ("train_cfg.max_iters", 1, "burn_in_iters"),
        ("train_cfg.val_interval", 0, "val_interval"),
        ("train_dataloader.sampler.type", "InfiniteSampler", "train_dataloader.sampler"),
        ("train_dataloader.dataset.twins.foggy", None, "needs train_dataloader.dataset.twins"),
    ],
)
def test_a_mistake_in_the_config_is_named(key, value, named, data, tmp_path, capsys):
    assert tiny.command("train", tiny.CITY, "--work-dir", tmp_path, options={key: value}) == 1
    assert named in capsys.readouterr().err
    assert not tiny.logged_steps(tmp_path)
