"""The multi-domain test set and its metric, from files on disk to scores."""

import json
import os
import socket
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from mmdet.visualization import get_palette

import layouts
from cddmsl.common.errors import InputError
from cddmsl.datasets.domains import split_domain
from cddmsl.datasets.protocols import PROTOCOLS
from cddmsl.evaluation.metric import DomainMetric
from evaluation import runs
from evaluation.runs import CLASSES, PIPELINE, dataset, evaluate, finder, instances, sloppy

PICTURES = layouts.pictures(5)
PERFECT = finder(PICTURES)


@pytest.fixture
def coco(tmp_path):
    return dict(path=str(layouts.write_coco(tmp_path / "coco", PICTURES, "val")))


@pytest.fixture
def log(monkeypatch):
    messages = []
    for module in ("datasets.domains", "evaluation.metric"):
        monkeypatch.setattr(f"cddmsl.{module}.print_log", lambda message, logger: messages.append(message))
    return messages


def table_rows(text):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines() if line.startswith("| ")]


def report(folder):
    return json.loads((folder / "metrics.json").read_text())


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_ground_truth_scores_100_in_every_format(tmp_path, protocol):
    paths = {name: write(tmp_path / name, PICTURES, "val") for name, write in layouts.WRITERS.items()}
    scores = evaluate(dataset({name: dict(path=path, protocol=protocol) for name, path in paths.items()}), PERFECT)
    keys = ("AP50", "AP") if protocol.startswith("coco") else ("AP50",)
    assert scores == pytest.approx({f"{name}/{key}": 100 for name in paths for key in keys})


@pytest.mark.parametrize(("protocol", "expected"), [(None, 100), ("coco", 100 * 21 / 101)])
def test_a_crowded_picture_is_scored_whole_unless_the_config_names_cocos_protocol(tmp_path, protocol, expected):
    boxes = [layouts.Box("car", 4 * x, 4 * y, 4 * x + 3, 4 * y + 3) for x in range(25) for y in range(20)]
    crowded = [replace(layouts.pictures(1, size=(100, 80))[0], boxes=boxes)]
    domain = dict(path=layouts.write_coco(tmp_path, crowded), protocol=protocol)
    assert evaluate(dataset({"set": domain}), finder(crowded))["set/AP50"] == pytest.approx(expected)


def test_annotation_ids_from_zero_score_100(tmp_path):
    path = layouts.write_coco(tmp_path, PICTURES)
    content = json.loads(path.read_text())
    for annotation in content["annotations"]:
        annotation["id"] -= 1
    layouts.write(path, content)
    assert evaluate(dataset({"set": dict(path=path)}), PERFECT) == {"set/AP50": 100, "set/AP": 100}


@pytest.mark.parametrize("in_file", [("car", "person"), ("person", "dog", "car")])
@pytest.mark.parametrize("in_config", [CLASSES, ("person", "car")])
def test_scores_stay_under_their_names_in_any_order_of_classes(tmp_path, in_file, in_config):
    test_set = dataset({"set": dict(path=layouts.write_coco(tmp_path, PICTURES, classes=in_file))}, in_config)
    evaluate(test_set, finder(PICTURES, in_config, only=["car"]), tmp_path)
    assert {name: row["AP50"] for name, row in report(tmp_path)["set"]["per_class"].items()} == dict(car=100, person=0)


def test_a_folder_name_chooses_neither_classes_nor_formula(tmp_path):
    reports = []
    for name in ("VOC2007", "VOC2012", "mine"):
        evaluate(dataset({"set": dict(path=layouts.write_voc(tmp_path / name, PICTURES))}), sloppy, tmp_path)
        reports.append(report(tmp_path)["set"] | {"path": None})
    assert reports[0] == reports[1] == reports[2]
    assert (reports[0]["protocol"], reports[0]["classes"]) == ("coco", ["car", "person"])


def test_ground_truth_stays_in_original_pixels_whatever_the_pipeline_does(coco):
    moved = [dict(type="LoadAnnotations"), dict(type="Resize", scale=(300, 20)), dict(type="RandomFlip", prob=1.0)]
    test_set = dataset({"set": coco}, pipeline=[PIPELINE[0], *moved, PIPELINE[-1]])
    assert test_set[0]["inputs"].shape == (3, 20, 300)
    assert test_set[0]["data_samples"].ori_shape == (64, 96)
    assert evaluate(test_set, PERFECT) == {"set/AP50": 100, "set/AP": 100}


def test_every_view_of_test_time_augmentation_carries_the_ground_truth(coco):
    flips = [dict(type="RandomFlip", prob=prob) for prob in (0.0, 1.0)]
    views = dict(type="TestTimeAug", transforms=[flips, [PIPELINE[-1]]])
    samples = dataset({"set": coco}, pipeline=[PIPELINE[0], views])[3]["data_samples"]
    assert [sample.truth.image for sample in samples] == [3, 3]


def test_each_domain_gets_the_score_that_it_gets_alone(tmp_path):
    buses = layouts.pictures(3, ("bus", "car"), seed=1)
    domains = {
        "2007": dict(path=layouts.write_voc(tmp_path / "VOC2007", PICTURES), protocol="voc11"),
        "2012": dict(path=layouts.write_voc(tmp_path / "VOC2012", buses), protocol="voc_area"),
    }
    detect = finder(PICTURES + buses[:2] + [layouts.Picture(buses[2].stem, None)], only=["bus", "car"])
    alone = [evaluate(dataset({name: spec}), detect) for name, spec in domains.items()]
    assert evaluate(dataset(domains | {"off": None}), detect) == alone[0] | alone[1]
    assert alone == [{"2007/AP50": 50}, {"2012/AP50": pytest.approx(200 / 3)}]


def test_each_score_comes_with_what_it_was_measured_on(tmp_path, log):
    test_set = dataset({"art": dict(path=layouts.write_voc(tmp_path, PICTURES, "test"), protocol="voc_area")})
    evaluate(test_set, finder(PICTURES, only=["car"]), tmp_path)
    assert test_set.sets["art"].summary() in log[0]
    assert all(fact in log[1].splitlines()[1] for fact in ("art", "voc_area", "split test", "5 images", "2 classes"))
    assert table_rows(log[1])[1:] == [
        ["car", "5", "100.0", "100.0 to 100.0"],
        ["person", "5", "0.0", "0.0 to 0.0"],
        ["mean AP50", "", "50.0", "50.0 to 50.0"],
    ]
    assert report(tmp_path) == {
        "art": {
            "AP50": 50,
            "intervals": {"AP50": [50, 50]},
            "per_class": {
                "car": {"AP50": 100, "interval": [100, 100], "objects": 5},
                "person": {"AP50": 0, "interval": [0, 0], "objects": 5},
            },
            "protocol": "voc_area",
            "path": str(tmp_path / "ImageSets/Main/test.txt"),
            "format": "VOC",
            "split": "test",
            "images": 5,
            "classes": ["car", "person"],
            "bootstrap": {"confidence": 95, "resamples": 50, "seed": 0},
            "version": 1,
        }
    }


def test_the_fog_density_is_recorded(tmp_path, log):
    layouts.write_cityscapes(tmp_path, PICTURES, "val")
    path = layouts.write_foggy(tmp_path, PICTURES, "val")
    evaluate(dataset({"dense": dict(path=path, beta=0.02), "all": dict(path=path, beta="all")}), PERFECT, tmp_path)
    recorded = [(domain["split"], domain["images"]) for domain in report(tmp_path).values()]
    assert recorded == [("val, beta 0.02", 5), ("val, beta 0.005 + 0.01 + 0.02", 15)]
    assert "beta 0.02" in log[2]


def test_names_stay_text(tmp_path, log):
    names = ("[red]50%s[/red]", "自行车", "two\nlines\x1b[2J")
    drawn = layouts.pictures(3, names)
    test_set = dataset({"../a/b %d": dict(path=layouts.write_coco(tmp_path, drawn))}, names)
    assert evaluate(test_set, finder(drawn, names), tmp_path)["../a/b %d/AP50"] == 100
    cells = [row[0] for row in table_rows(log[-1])[1:4]]
    assert cells == [*names[:2], r"two\nlines\x1b[2J"]
    assert report(tmp_path)["../a/b %d"]["classes"] == list(names)


def test_no_detections_score_zero(coco):
    assert evaluate(dataset({"set": coco}), lambda sample: instances([], [], [])) == {"set/AP50": 0, "set/AP": 0}


def test_half_precision_predictions_are_scored(coco):
    def detect(sample):
        found = PERFECT(sample)
        found.bboxes, found.scores = found.bboxes.half(), found.scores.bfloat16()
        return found

    assert evaluate(dataset({"set": coco}), detect)["set/AP"] == 100


def test_a_domain_can_choose_its_classes_and_one_without_objects_is_not_in_the_mean(coco, log, tmp_path):
    test_set = dataset({"set": dict(coco, classes=["Automobile", "bus"])}, aliases={"automobile": "car"})
    assert evaluate(test_set, finder(PICTURES, only=["car"]), tmp_path, resamples=0)["set/AP50"] == 100
    assert table_rows(log[-1])[1][:3] == ["bus", "0", "-"]
    assert report(tmp_path)["set"]["per_class"] == {"car": {"AP50": 100, "interval": None, "objects": 5}}


def test_a_limit_keeps_images_with_objects_and_says_so(tmp_path):
    drawn = layouts.pictures(5)
    drawn[0].boxes = drawn[1].boxes = []
    test_set = dataset({"set": dict(path=layouts.write_voc(tmp_path, drawn, "val"))}, limit=2)
    assert evaluate(test_set, finder(drawn), tmp_path)["set/AP50"] == 100
    assert (len(test_set), report(tmp_path)["set"]["split"]) == (2, "val, limited to 2 of 5 images")


@pytest.mark.parametrize("classes", [None, CLASSES])
def test_a_lazy_set_reads_nothing_and_has_a_usable_palette(tmp_path, classes):
    metainfo = dataset({"set": dict(path=tmp_path / "absent.json")}, classes, lazy_init=True).metainfo
    assert metainfo["classes"] == (classes or ())
    assert len(set(get_palette(metainfo["palette"], 3))) == 3


def test_a_lazy_set_loads_on_first_use_and_its_metainfo_is_plain(coco, tmp_path):
    test_set = dataset({"set": coco}, lazy_init=True)
    assert len(test_set) == 5
    torch.save(test_set.metainfo, tmp_path / "meta.pth")
    assert torch.load(tmp_path / "meta.pth", weights_only=True)["domains"]["set"]["labels"] == [1, 2]


def test_split_domain_leaves_the_readers_their_own_options():
    spec = dict(path="fog", beta=0.02, protocol="voc11")
    assert split_domain(spec) == (dict(path="fog", beta=0.02), dict(protocol="voc11", classes=None))
    assert "protocol" in spec


def test_all_problems_come_in_one_error(tmp_path, coco):
    animals = layouts.write_coco(tmp_path / "animals", layouts.pictures(2, ("cat", "dog")))
    cases = {
        "absent": (dict(path=tmp_path / "absent.json"), ["absent.json"]),
        "animals": (dict(path=animals), [str(animals), "cat, dog", "bus, car, person"]),
        "protocol": (dict(coco, protocol="voc"), ["'voc'", "coco, coco_unlimited, voc11, voc_area"]),
        "option": (dict(coco, protocl="voc11"), ["protocl"]),
        "unknown": (dict(coco, classes=["cra"]), ["cra", "'bus', 'car', 'person'"]),
        "unlabelled": (dict(coco, classes=["bus"]), ["found: ['car', 'person']", "expected: ['bus']"]),
        "text": (dict(coco, classes="car"), ["a list of names"]),
        "bare": (coco["path"], ["dict(path=...)"]),
    }
    with pytest.raises(InputError) as error:
        dataset({"good": coco} | {name: spec for name, (spec, _) in cases.items()})
    assert "'good'" not in str(error.value)
    for name, (_, parts) in cases.items():
        problems = " ".join(problem for problem in error.value.args if f"domain {name!r}" in problem)
        assert all(part in problems for part in parts), problems


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(domains={"off": None}), "no test domain"),
        (dict(domains=[dict(path="a.json")]), "dict by name"),
        (dict(classes=None), "no `classes`"),
        (dict(classes="car"), "list of names"),
        (dict(limit=0), "`limit` is 0"),
        (dict(pipeline=PIPELINE[1:]), "LoadImageFromFile"),
        (dict(pipeline=[dict(PIPELINE[0], color_type="grayscale")]), "color_type"),
        (dict(pipeline=PIPELINE[:-1]), "PackDetInputs"),
    ],
)
def test_bad_settings_are_named(coco, options, message):
    with pytest.raises(InputError, match=message):
        dataset(**{"domains": {"set": coco}, **options})[0]


def test_the_metric_refuses_what_it_cannot_score(coco):
    metric = DomainMetric()
    metric.dataset_meta = dataset({"set": coco}).metainfo
    with pytest.raises(InputError, match="Only 0 of the 5 images"):
        metric.evaluate(5)
    with pytest.raises(InputError, match="DomainDataset"):
        metric.process(None, [{"pred_instances": {}}])
    with pytest.raises(InputError, match="`resamples` is -1"):
        DomainMetric(resamples=-1)


def test_two_processes_give_the_results_of_one(tmp_path, coco):
    # Nine images, so the sampler repeats one, and each process sees a different share of each domain.
    other = layouts.write_voc(tmp_path / "voc", layouts.pictures(4, CLASSES, seed=1))
    domains = {"coco": coco, "voc": dict(path=str(other), protocol="voc_area")}
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    environment = os.environ | {"GLOO_SOCKET_IFNAME": loopback, "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, runs.__file__, json.dumps(domains), tmp_path / "two", tmp_path / "store"]
    ranks = [subprocess.Popen([*command, rank], env=environment, stdout=subprocess.PIPE, text=True) for rank in "01"]
    try:
        alone = runs.stock_test_loop(domains, str(tmp_path / "one"))
        together = [json.loads(rank.communicate(timeout=300)[0].splitlines()[-1]) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    assert together == [alone, alone]
    assert all(0 < value < 100 for value in alone.values())
    assert report(tmp_path / "two") == report(tmp_path / "one")
    with np.load(tmp_path / "one/matches.npz") as one, np.load(tmp_path / "two/matches.npz") as two:
        assert all(np.array_equal(one[key], two[key]) for key in one)
