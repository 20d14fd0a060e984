"""What depends on the classes: one for each object, none that a set does not label, and no mirror for a side."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmdet.registry import DATASETS
from mmengine.structures import InstanceData
from torchvision.ops import box_iou

import layouts
import tiny
from cddmsl.common.mirroring import sided_names
from cddmsl.datasets.sampler import Draw
from cddmsl.experiment.settings import read_config, resolve_config
from cddmsl.models.inference import one_class_each

PLUS = tiny.ROOT / "configs/cddmsl_plus_owlvit_photo_art_weather.py"
SPLIT_HEAD = tiny.ROOT / "configs/cddmsl_plus_photo_art_weather.py"


def test_a_rider_and_a_bicycle_both_stay_but_one_cell_gets_one_class():
    boxes = torch.tensor([[10.0, 0, 50, 90], [5, 35, 55, 100], [200, 200, 240, 240], [201, 200, 240, 241]])
    found = InstanceData(bboxes=boxes, scores=torch.tensor([0.9, 0.8, 0.4, 0.7]), labels=torch.arange(4))
    assert one_class_each(found).labels.tolist() == [0, 1, 3]


@given(st.integers(0, 10**6), st.integers(0, 40))
def test_each_dropped_box_repeats_a_better_kept_one_and_no_kept_one_does(seed, count):
    random = torch.Generator().manual_seed(seed)
    boxes = torch.rand(count, 4, generator=random) * 8 + torch.tensor([0, 0, 20, 20])
    found = InstanceData(bboxes=boxes, scores=torch.rand(count, generator=random), labels=torch.arange(count))
    kept = one_class_each(found)
    repeats = (box_iou(boxes, kept.bboxes) > 0.7) & (found.scores[:, None] < kept.scores)
    assert (~repeats.any(1)).nonzero()[:, 0].tolist() == sorted(kept.labels.tolist())


def test_names_that_speak_of_a_side_are_found():
    sided = ["turn left", "Turn_Right", "leftArrow", "RIGHT-HAND", "turnleft", "links abbiegen", "左转", "налево"]
    assert sided_names([*sided, "traffic light", "copyright", "bright spot", "cleft", "upright piano"]) == sided


def training_set(config, labelled, **options):
    more = {
        "train_dataloader.dataset.labelled": {"_delete_": True, **labelled},
        "train_dataloader.dataset.taught": None,
    }
    cfg = resolve_config(read_config(config, tiny.options(config, **more, **options))).config
    return cfg, DATASETS.build(cfg.train_dataloader.dataset)


@pytest.mark.parametrize(
    ("name", "setting", "mirrored"), [("car", None, True), ("turn left", None, False), ("car", False, False)]
)
def test_mirroring_follows_the_names_and_the_setting_everywhere(name, setting, mirrored, data, tmp_path):
    labelled = {"own": {"path": str(layouts.write_coco(tmp_path, layouts.pictures(2, [name])))}}
    options = {"model.classes": [name], "model.mirror": setting}
    _, dataset = training_set(PLUS, labelled, **options)
    flips = [dataset[Draw(0, step, 0)]["data_samples"].get("flip") for step in range(12)]
    teacher = resolve_config(read_config(PLUS, tiny.options(PLUS, **options))).teacher
    assert any(flips) == teacher.tiles.mirror == tiny.model(PLUS, **options).tiles.mirror == mirrored


def test_a_picture_knows_the_classes_that_its_set_does_not_label(data, tmp_path):
    labelled = {
        name: {"path": str(layouts.write_coco(tmp_path / name, layouts.pictures(2, classes, seed=len(classes))))}
        for name, classes in (("first", ["car", "person"]), ("second", ["car"]))
    }
    options = {"model.classes": ["car", "person"], "train_dataloader.dataset.mosaic.grids": [1]}
    _, dataset = training_set(PLUS, labelled, **options)
    assert [dataset[Draw(item, 0, 0)]["data_samples"].unannotated for item in range(4)] == [(), (), (1,), (1,)]


def test_owlvit_learns_nothing_about_an_unannotated_class(data):
    model = tiny.model(PLUS, **{"model.classes": ["car", "bus", "person"]})
    pushed = []
    for unannotated in ((), (2,)):
        batch = tiny.batch(((96, 96),), boxes=0)
        batch["data_samples"][0].set_metainfo({"unannotated": unannotated})
        losses = model(**model.data_preprocessor(batch, training=True), mode="loss")
        (gradient,) = torch.autograd.grad(sum(losses.values()), model.detector.queries)
        pushed.append(gradient.any(1).tolist())
    assert pushed == [[True, True, True], [True, True, False]]


def test_the_resnet_may_call_a_region_without_a_box_by_an_unannotated_class(data):
    detector = tiny.model(SPLIT_HEAD, **{"model.classes": ["car", "bus", "person"]}).detector
    priors = torch.tensor([[4.0, 6, 40, 50], [60, 0, 90, 20]])
    examples = detector.sampler(priors, tiny.batch(boxes=1)["data_samples"][0])
    # Sure of the car, and sure that the other region is a person.
    logits = torch.where(examples.positive[:, None], torch.tensor([30.0, 0, 0, 0]), torch.tensor([0.0, 0, 30, 0]))
    deltas = torch.zeros(len(logits), 3, 4)
    losses = [float(detector.roi_head.loss(logits, deltas, examples, own)[0]) for own in ((), (1,), (2,))]
    assert np.greater(losses, 1e-6).tolist() == [True, True, False]
