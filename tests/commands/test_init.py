import ast
import json
import re
import shlex
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmengine import Config
from PIL import Image

import layouts
import tiny
from cddmsl.cli.main import main
from cddmsl.common.config_text import VerbatimConfig
from cddmsl.common.errors import InputError
from cddmsl.common.names import ClassList
from cddmsl.datasets import sets
from cddmsl.datasets.records import Record
from cddmsl.experiment.settings import read_config, teacher_config
from cddmsl.planning import hardware, holdout, recipes
from cddmsl.planning.hardware import Hardware
from cddmsl.planning.schedule import make_schedule

CPU = Hardware("2 CPU cores", 0, "bf16", recipes.REFERENCE_GFLOPS)
ODD = [
    "<script>",
    "=1+1",
    "a\"b'c",
    "two\nlines",
    "Fußgänger 行人",
    "{{ fileDirname }}",
    "{{$HOME:x}}",
    "{{_base_.model}}",
]
MEASURE = hardware.measure


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    """A user's folder with labelled days and unlabelled nights, on a known machine."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(hardware, "measure", lambda: CPU)
    layouts.write_yolo(tmp_path / "day", layouts.pictures(20, seed=1))
    layouts.write_folder(tmp_path / "night", layouts.pictures(20, seed=2))


def attempt(*words, labelled="day/data.yaml", unlabelled="night", out="night.py"):
    return main(["init", "--labelled", *map(str, [labelled, "--unlabelled", unlabelled, "--out", out, *words])])


def init(*words, out="night.py", **sources):
    assert attempt(*words, out=out, **sources) == 0
    return read_config(out)


def names(spec, role):
    return {record.image.stem for record in sets.load_set(spec, role).records}


def trained_on(cfg):
    dataset = cfg.train_dataloader.dataset
    unlabelled = {image.stem for spec in dataset.taught.values() for image in sets.unlabelled_images(spec)}
    return unlabelled.union(*(names(spec, "train") for spec in dataset.labelled.values()))


def scored(cfg):
    return {name: names(spec, "test") for name, spec in cfg.test_dataloader.dataset.domains.items()}


def stems(count, seed):
    return {picture.stem for picture in layouts.pictures(count, seed=seed)}


def tree(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


@pytest.mark.parametrize("detector", ["owlvit", "resnet"])
def test_init_then_train_from_another_folder(detector, data, tmp_path, monkeypatch):
    test_set = layouts.write_coco(tmp_path / "tested", layouts.pictures(3, seed=3), "val")
    init("--test", f"night={test_set}", "--describe", "car=a red box", "--detector", detector)
    (elsewhere := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(elsewhere)
    assert tiny.command("train", tmp_path / "night.py") == 0
    scores = json.loads((elsewhere / "work_dirs/night/metrics.json").read_text())
    assert {name: domain["images"] for name, domain in scores.items()} == {"day": 2, "night": 3}


def test_names_stay_apart_in_the_scores_and_the_checkpoint(data, tmp_path):
    own = ["K", "k", "1_11", "11_1"]
    for seed, split in enumerate(("train", "val"), 4):
        letters = layouts.write_yolo(tmp_path / "letters", layouts.pictures(2, own, seed=seed), split, classes=own)
    init(labelled=letters)
    assert tiny.command("train", "night.py", "--work-dir", "work") == 0
    assert list(torch.load("work/detector.pth", weights_only=True)["meta"]["dataset_meta"]["classes"]) == own
    scores = Path("work/metrics.json").read_text()
    assert all(json.dumps(name) in scores for name in own)


def test_held_out_images_are_never_trained_on_and_the_data_is_untouched(tmp_path):
    before = tree("day") | tree("night")
    cfg = init()
    held = scored(cfg)["day"]
    assert len(held) == 2
    assert trained_on(cfg) == (stems(20, 1) - held) | stems(20, 2)
    assert scored(init(out="again.py")) == {"day": held}
    assert tree("day") | tree("night") == before


@pytest.mark.parametrize("write", [layouts.write_yolo, layouts.write_voc, layouts.write_coco])
def test_one_sets_own_validation_split_is_enough(write, tmp_path):
    train = write(tmp_path / "own", layouts.pictures(6, seed=4))
    write(tmp_path / "own", layouts.pictures(3, seed=5), "val")
    cfg = init("--labelled", train)
    assert scored(cfg) == {"own": stems(3, 5)}
    assert trained_on(cfg) == stems(20, 1) | stems(6, 4) | stems(20, 2)
    assert scored(init("--test", f"mine={train}".replace("train.", "val."), labelled=train, out="b.py")).keys() == {
        "mine"
    }


def test_a_large_validation_split_is_sampled(tmp_path, monkeypatch):
    monkeypatch.setattr(recipes, "CPU_VALIDATION_IMAGES", 4)
    layouts.write_yolo(tmp_path / "day", layouts.pictures(9, seed=5), "val")
    sample = scored(init())["day"]
    assert len(sample) == 4 and sample < stems(9, 5)


@pytest.mark.parametrize("val", ["images/train", "images/absent", "images/copy"])
def test_a_validation_split_that_is_none_is_replaced(val):
    for folder in ("day/images", "day/labels"):
        shutil.copytree(f"{folder}/train", f"{folder}/copy")
    with Path("day/data.yaml").open("a") as file:
        file.write(f"val: {val}\n")
    cfg = init()
    assert len(held := scored(cfg)["day"]) == 2 and not held & trained_on(cfg)


def test_copies_of_test_images_are_left_out_of_training(tmp_path, capsys):
    test_set = layouts.write_coco(tmp_path / "night/tested", layouts.pictures(3, seed=3), "val")
    shutil.copytree("day/images", "night/days")
    cfg = init("--test", f"night={test_set}")
    tested = scored(cfg)
    assert trained_on(cfg) == (stems(20, 1) - tested["day"]) | stems(20, 2)
    assert re.search(r"\b3 images.*test images of night", capsys.readouterr().out)


def test_classes_come_from_every_labelled_set(tmp_path, capsys):
    own = layouts.pictures(6, ("person", "pedestrian", "car"), seed=4)
    first = layouts.write_yolo(tmp_path / "first", own, classes=["person", "tram", "pedestrian", "car"])
    second = layouts.write_coco(tmp_path / "second", layouts.pictures(2, ("Car", "dog"), seed=5))
    cfg = init("--labelled", second, labelled=first)
    assert cfg.model.classes == ["person", "pedestrian", "car", "dog"]
    said = capsys.readouterr().out
    assert re.search(r"Note .*first.*tram", said) and re.search(r"Note .*first.*dog", said)
    assert init("--classes", "car", out="one.py").model.classes == ["car"]


def test_names_that_differ_only_in_case_stay_apart_in_every_set(tmp_path):
    own = ["K", "k", "1_11", "11_1"]
    letters = layouts.write_yolo(tmp_path / "letters", layouts.pictures(4, own, seed=4), classes=own)
    assert init(labelled=letters).model.classes == own
    small = layouts.write_coco(tmp_path / "small", layouts.pictures(2, ("k", "1_11"), seed=5), "val")
    cfg = init("--classes", "K", "1_11", "--test", f"small={small}", labelled=letters, out="some.py")
    tested = sets.load_set({"path": small}, "test", ClassList(cfg.model.classes, cfg.model.aliases))
    assert tested.box_counts() == {"K": 0, "1_11": 2}


def test_what_a_test_set_loses_is_named_with_its_mend(tmp_path, capsys):
    german = layouts.write_coco(tmp_path / "german", layouts.pictures(3, ("Auto", "person"), seed=5), "val")
    init("--test", f"german={german}")
    said = capsys.readouterr().out
    assert "Auto (3)" in said and "--alias Auto=car" in said and re.search(r"german: .*score car", said)
    cfg = init("--test", f"german={german}", "--alias", "Auto=car", out="mended.py")
    assert (cfg.model.classes, cfg.model.aliases) == (["car", "person"], {"Auto": "car"})
    assert "Auto" not in capsys.readouterr().out


def test_mirroring_is_switched_off_by_the_names_or_the_flag(tmp_path):
    signs = layouts.write_yolo(tmp_path / "signs", layouts.pictures(4, ("turn left", "stop"), seed=4))
    assert init(labelled=signs, out="signs.py").model.mirror is False
    assert init("--no-mirror", out="flag.py").model.mirror is False
    assert init("--describe", "car=an arrow to the right", out="words.py").model.mirror is False
    assert (plain := init().model).get("mirror") is None and plain.one_class


def test_limits_follow_the_fullest_image(tmp_path):
    pictures = layouts.pictures(3, seed=4)
    for picture in pictures:
        picture.boxes = [layouts.Box("cell", 3 * x, 3 * y, 3 * x + 2, 3 * y + 2) for x in range(30) for y in range(20)]
    cells = layouts.write_coco(tmp_path / "cells", pictures)
    resnet = init("--detector", "resnet", labelled=cells, out="resnet.py")
    for owlvit in (init(labelled=cells), teacher_config(resnet)):
        assert owlvit.model.test_cfg.nms_pre > owlvit.model.test_cfg.max_per_img > 600
        assert (owlvit.input_size // 32) ** 2 > 600 * max(owlvit.train_dataloader.dataset.mosaic.grids) ** 2
    testing, training = resnet.model.test_cfg, resnet.model.train_cfg
    assert testing.rpn.nms_pre > testing.rpn.max_per_img >= testing.rcnn.max_per_img > 600
    assert training.rpn_proposal.nms_pre > training.rpn_proposal.max_per_img > 600 > training.rcnn.sampler.num > 256
    assert init(out="sparse.py").model.test_cfg.max_per_img == 100


def test_boxes_on_the_stored_pixels_of_turned_photos_get_the_option(tmp_path):
    pictures, tags = layouts.pictures(6, seed=4), Image.Exif()
    turned, tags[274] = layouts.write_coco(tmp_path / "turned", pictures), 6
    for picture in pictures:
        Image.fromarray(picture.pixels).save(tmp_path / f"turned/train/{picture.stem}.jpg", exif=tags)
    cfg = init(labelled=turned)
    for spec in (cfg.train_dataloader.dataset.labelled.turned, cfg.test_dataloader.dataset.domains.turned):
        assert spec.exif is False
        for record in sets.load_set(spec, "train").records:
            (picture,) = (picture for picture in pictures if picture.stem == record.image.stem)
            assert record.boxes.tolist() == [list(box[1:5]) for box in picture.boxes]


def test_images_may_lie_apart_from_their_labels(tmp_path):
    labelled = layouts.write_coco(tmp_path / "labels", layouts.pictures(6, seed=4))
    tested = layouts.write_coco(tmp_path / "more", layouts.pictures(2, seed=5), "val")
    Path("photos").mkdir()
    Path("labels/train").rename("photos/a")
    Path("more/val").rename("photos/b")
    cfg = init("--test", f"more={tested}", "--images", "photos/a", "more=photos/b", labelled=labelled)
    held, more = scored(cfg).values()
    assert more == stems(2, 5) and held | trained_on(cfg) == stems(6, 4) | stems(20, 2)


def test_a_test_set_is_its_test_split(tmp_path):
    for seed, split in enumerate(("train", "val", "test"), 4):
        own = layouts.write_yolo(tmp_path / "own", layouts.pictures(3, seed=seed), split)
    assert scored(init("--test", f"last={own}", labelled=own)) == {"own": stems(3, 5), "last": stems(3, 6)}


def test_the_teachers_config_is_copied():
    cfg = init("--detector", "resnet")
    with Path("night_base/own_owlvit.py").open("a") as file:
        file.write("edited = True\n")
    assert teacher_config(cfg).edited


def test_a_single_labelled_image_is_trained_on(tmp_path):
    cfg = init(labelled=layouts.write_voc(tmp_path / "one", layouts.pictures(1, seed=4)))
    assert scored(cfg) == {} and stems(1, 4) < trained_on(cfg)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--test", "pets=pets/data.yaml"], "Its classes: cat. Expected: car, person."),
        (["--test", "same=day/data.yaml"], "none is left to train on"),
        (["--test", "gone=gone.json"], "gone.json: is missing"),
        (["--test", "pets/data.yaml"], "takes NAME=SET"),
        (["--test", "a=day", "a=pets"], "name 'a' is taken"),
        (["--classes", "cars"], "Did you mean 'car'?"),
        (["--describe", "bus=a long car"], "'bus', which is no class"),
        (["--alias", "Auto=cra", "--classes", "car"], "'cra', which is no class"),
        (["--alias", "Auto=cra"], "'cra', which is no class"),
        (["--images", "absent"], "is no folder"),
        (["--labelled", "pets", "--images", "night"], "say which set"),
        (["--labelled", "night"], "has no labels"),
        (["--unlabelled", "broken"], "empty.jpg: is empty"),
        (["--iters", "-1", "5"], "two numbers of steps"),
        (["--out", "night.yaml"], "End --out with .py"),
    ],
)
def test_problems_are_found_before_anything_is_written(words, message, tmp_path, capsys):
    layouts.write_yolo(tmp_path / "pets", layouts.pictures(2, ("cat",), seed=6))
    layouts.write(tmp_path / "broken/empty.jpg", "")
    before = tree(tmp_path)
    assert attempt(*words) == 1
    assert message in capsys.readouterr().err
    assert tree(tmp_path) == before


def test_nothing_is_overwritten(tmp_path, capsys):
    init()
    before = tree(tmp_path)
    assert attempt("--iters", 1, 2) == 1 and tree(tmp_path) == before
    Path("night.py").unlink()
    assert init("--iters", 1, 2).train_cfg.max_iters == 3
    Path("night.py").unlink()
    Path("night_base/runtime.py").write_text("# mine")
    before = tree(tmp_path)
    assert attempt() == 1 and tree(tmp_path) == before
    assert "runtime.py was edited" in capsys.readouterr().err


def test_odd_names_stay_text(data, tmp_path, capsys):
    folder = tmp_path / "".join(ODD)
    labelled = layouts.write_coco(folder, layouts.pictures(16, ODD, seed=4))
    test_set = layouts.write_coco(folder / "x=y", layouts.pictures(4, ODD, seed=5), "val")
    out = folder / "a::b $(c)'.py"
    words = ["--test", *(f"{name}={test_set}" for name in ODD), "--describe", *(f"{name}={name}!" for name in ODD)]
    cfg = init(*words, labelled=labelled, out=out)
    assert cfg.model.classes == sorted(ODD)
    assert cfg.model.descriptions == {name: f"{name}!" for name in ODD}
    assert list(scored(cfg)) == [folder.name, *ODD]
    assert shlex.split(capsys.readouterr().out.split("\n\n  ")[1]) == ["cddmsl", "train", str(out)]

    assert tiny.command("train", out, "--work-dir", "work") == 0
    stored = torch.load("work/detector.pth", weights_only=True)["meta"]["cfg"]
    for dumped in (Config.fromfile(Path("work", out.name)), Config.fromstring(stored, ".py")):
        assert (dumped.model.classes, dumped.model.descriptions) == (cfg.model.classes, cfg.model.descriptions)
        assert scored(dumped) == scored(cfg)


texts = st.lists(
    st.sampled_from([*ODD, "class", "None", "{", "}", "\\", "ﬁ", "\udc80"]) | st.text(max_size=3), max_size=4
)
texts = texts.map("".join)
values = st.recursive(
    texts | st.integers() | st.floats(-1e9, 1e9) | st.booleans() | st.none(),
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(texts, inner),
    max_leaves=12,
)


@given(st.dictionaries(texts, values, min_size=1, max_size=4))
def test_any_value_survives_being_written_and_read(value):
    text = VerbatimConfig({"model": value}).pretty_text
    assert Config.fromstring(text, ".py").to_dict() == {"model": value}
    assert {node.func.id for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Call)} <= {"dict"}


@given(st.lists(st.lists(st.integers(0, 5), max_size=3), min_size=1, max_size=60), st.integers(1, 12))
def test_holding_out_leaves_every_class_most_of_its_images(labels, count):
    records = [
        Record(Path(str(n)), (9, 9), np.zeros((len(own), 4)), np.array(own, int), np.zeros(len(own), np.uint8))
        for n, own in enumerate(labels)
    ]
    held = [int(record.image.name) for record in holdout.choose(records, count, 1 / 3)]
    assert len(set(held)) == len(held) <= count
    total, taken = (Counter(label for n in part for label in set(labels[n])) for part in (range(len(labels)), held))
    assert all(3 * taken[label] <= total[label] for label in total)
    assert bool(held) == any(own and all(total[label] >= 3 for label in own) for own in labels)
    if count >= len(total):
        assert {label for record in holdout.choose(records, count) for label in record.labels} == set(total)


@given(st.sampled_from(list(recipes.RECIPES.values())), st.integers(1, 10**6), st.floats(150, 5000), st.booleans())
def test_a_cpu_trains_for_about_half_an_hour_at_most(recipe, images, gflops, small):
    machine = Hardware("CPU", 0, "fp32", gflops)
    situation = "slow_cpu" if machine.is_slow_cpu else "cpu_small_objects" if small else "cpu"
    schedule = make_schedule(recipe, recipe.setups.get(situation, recipe.setups["cpu"]), machine, images, [images, 20])
    assert schedule.burn_in > 0 and schedule.joint > 0
    shortest = schedule.burn_in + schedule.joint == recipes.MIN_STEPS
    assert schedule.training_seconds <= 60 * (45 if shortest else recipe.cpu_minutes)


@pytest.mark.parametrize("detector", recipes.RECIPES)
def test_a_slower_cpu_gets_fewer_steps_and_tiles(detector, monkeypatch):
    layouts.write_yolo(Path("day"), layouts.pictures(60, seed=1))
    monkeypatch.setattr(hardware, "measure", lambda: Hardware("CPU", 0, "fp32", 40))
    slow = init("--detector", detector, out="slow.py")
    monkeypatch.setattr(hardware, "measure", lambda: CPU)
    assert slow.train_cfg.max_iters < (fast := init("--detector", detector)).train_cfg.max_iters
    assert 0 < slow.model.tiles.most < fast.model.tiles.most


@pytest.mark.parametrize("gpus", [1, 3, 8])
def test_gpus_share_the_batch_and_get_larger_images(gpus, monkeypatch, capsys):
    monkeypatch.setattr(hardware, "measure", lambda: Hardware("GPU", gpus, "bf16", 1e5))
    cfg = init("--detector", "resnet")
    assert cfg.train_dataloader.batch_size % gpus == 0
    assert cfg.test_dataloader.dataset.pipeline[1].scale == (1024, 640)
    assert (1024, 640) in cfg.train_dataloader.dataset.pipeline[0].scales
    said = capsys.readouterr().out
    assert "guess" in said and (f"--nproc-per-node={gpus} " in said) == (gpus > 1)


def test_small_objects_get_larger_images(tmp_path):
    pictures = layouts.pictures(4, seed=4)
    for picture in pictures:
        picture.boxes = [layouts.Box("car", 4, 4, 6, 7)]
    small = init("--detector", "resnet", labelled=layouts.write_coco(tmp_path / "far", pictures), out="far.py")
    sizes = [cfg.test_dataloader.dataset.pipeline[1].scale for cfg in (init("--detector", "resnet"), small)]
    assert sizes == [(512, 320), (768, 480)]


def test_measuring_leaves_the_threads_as_they_were():
    threads = torch.get_num_threads()
    assert MEASURE().gflops > 0
    assert torch.get_num_threads() == threads


@pytest.mark.parametrize("content", ["", "{}", "[1]", "[" * 100_000, '["no such image.jpg"]'])
def test_a_bad_list_of_images_is_named(content, tmp_path):
    with pytest.raises(InputError, match=r"list\.json"):
        sets.load_set({"path": "day/data.yaml", "only": str(layouts.write(tmp_path / "list.json", content))}, "test")
