"""The RPN, the sampler and the box coder against MMDetection's, which they replace."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmdet.models import RPNHead
from mmdet.models.task_modules import DeltaXYWHBBoxCoder
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.registry import init_default_scope
from mmengine.structures import InstanceData

import tiny
from cddmsl.common.errors import InputError
from cddmsl.experiment.settings import read_config
from cddmsl.models.detectors.faster_rcnn.box_heads import BoxHead
from cddmsl.models.detectors.faster_rcnn.deltas import DeltaCoder
from cddmsl.models.detectors.faster_rcnn.sampling import ExampleSampler

OBJECT, APART, CROWDED = [10.0, 10, 50, 50], [60.0, 60, 80, 80], [100.0, 100, 110, 110]
ASSIGNER = dict(type="CrowdAwareAssigner", pos_iou_thr=0.5, neg_iou_thr=0.5)


def sample_of(boxes, seed=0, shape=(120, 120)):
    sample = DetDataSample(metainfo={"seed": seed, "img_shape": shape, "pad_shape": shape})
    boxes = torch.tensor(boxes).view(-1, 4)
    sample.gt_instances = InstanceData(bboxes=boxes, labels=torch.zeros(len(boxes), dtype=torch.long))
    sample.ignored_instances = InstanceData(bboxes=torch.tensor([[90.0, 90, 120, 120]]))
    return sample


def draw(positives, negatives, ignored, seed=0):
    sampler = ExampleSampler(ASSIGNER, dict(type="RandomSampler", num=16, pos_fraction=0.25))
    priors = torch.tensor([OBJECT] * positives + [APART] * negatives + [CROWDED] * ignored).view(-1, 4)
    return sampler(priors, sample_of([OBJECT], seed))


@given(st.integers(0, 20), st.integers(0, 20), st.integers(0, 20), st.integers(0, 99))
def test_a_quarter_is_positive_and_negatives_fill_the_rest(positives, negatives, ignored, seed):
    examples = draw(positives, negatives, ignored, seed)
    wanted = min(positives + 1, 4)  # The object is a prior too.
    assert examples.priors[examples.counted].tolist() == [OBJECT] * wanted + [APART] * min(negatives, 16 - wanted)
    assert examples.boxes[examples.positive].tolist() == [OBJECT] * wanted
    assert len(examples.rows.unique()) == len(examples.rows) <= 16


def test_every_prior_has_the_same_chance():
    drawn = torch.cat([draw(7, 24, 0, seed).rows for seed in range(200)]).bincount()
    assert len(drawn) == 32
    assert (drawn - 100).abs().max() < 25


def test_rows_that_fill_up_change_no_loss():
    head, logits, deltas = BoxHead(classes=2), torch.randn(16, 3), torch.randn(16, 2, 4)
    torch.testing.assert_close(
        head.loss(logits, deltas, draw(2, 3, 10)), head.loss(logits[:6], deltas[:6], draw(2, 3, 0))
    )


def test_another_sampler_is_refused():
    with pytest.raises(InputError, match="RandomSampler"):
        ExampleSampler(ASSIGNER, dict(type="PseudoSampler"))


@given(st.integers(0, 999))
def test_the_coder_equals_mmdetections(seed):
    corners = torch.rand(2, 9, 2, generator=torch.manual_seed(seed)) * 90
    (priors, boxes), deltas = torch.cat([corners, corners + 1 + torch.rand(2, 9, 2) * 60], 2), torch.randn(9, 4) * 15
    ours, stock = DeltaCoder(0.1, 0.2), DeltaXYWHBBoxCoder(target_stds=(0.1, 0.1, 0.2, 0.2))
    torch.testing.assert_close(ours.encode(priors, boxes), stock.encode(priors, boxes))
    torch.testing.assert_close(ours.decode(priors, deltas, (80, 100)), stock.decode(priors, deltas, (80, 100)))


@pytest.mark.parametrize("boxes", [[OBJECT, [30.0, 5, 90, 70]], []])
def test_the_rpn_equals_mmdetections_on_a_padded_image(boxes):
    init_default_scope("mmdet")
    cfg = read_config(tiny.CITY).model
    # With room for every anchor, chance plays no part.
    cfg.train_cfg.rpn.merge(dict(sampler=dict(num=9999), allowed_border=-1, pos_weight=-1))
    settings = {**cfg.rpn_head, "in_channels": 4, "train_cfg": cfg.train_cfg.rpn}
    torch.manual_seed(0)
    ours = MODELS.build(settings)
    stock = RPNHead(test_cfg=cfg.test_cfg.rpn, **{key: settings[key] for key in settings if key != "type"})
    stock.load_state_dict(ours.state_dict())
    maps, sample = (10 * torch.randn(1, 4, 9, 12)).requires_grad_(), sample_of(boxes, shape=(100, 130))

    expected = torch.stack([own for (own,) in stock.loss((maps,), [sample]).values()])
    slack = 1e-5 if boxes else 2e-3  # Without positives, MMDetection counts one all the same.
    found = ours.loss(maps[0], sample)
    torch.testing.assert_close(found, expected, rtol=slack, atol=0)
    gradients = (
        torch.autograd.grad(loss.sum(), [maps, *rpn.parameters()]) for loss, rpn in ((found, ours), (expected, stock))
    )
    assert max(map(tiny.relative_error, *gradients)) < slack
    proposals = ours.propose(ours(maps)[0], sample, cfg.test_cfg.rpn)
    torch.testing.assert_close(proposals, stock.predict((maps,), [sample])[0].bboxes, atol=1e-3, rtol=0)
