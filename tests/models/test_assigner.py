import torch
from hypothesis import given
from hypothesis import strategies as st
from mmengine.structures import InstanceData
from torchvision.models.detection._utils import Matcher
from torchvision.ops import box_iou

from cddmsl.models.detectors.faster_rcnn.assigner import CrowdAwareAssigner


def assign(priors, boxes, crowds=(), **settings):
    priors, boxes, crowds = (torch.as_tensor(x, dtype=torch.float32).view(-1, 4) for x in (priors, boxes, crowds))
    objects = InstanceData(bboxes=boxes, labels=torch.arange(len(boxes)) + 10)
    assigner = CrowdAwareAssigner(0.7, 0.3, **settings)
    return assigner.assign(InstanceData(priors=priors), objects, InstanceData(bboxes=crowds))


@given(st.integers(0, 999), st.booleans())
def test_matches_as_torchvision_and_detectron2_do(seed, keep_best):
    corners = torch.rand(44, 2, generator=torch.manual_seed(seed)) * 30
    drawn = torch.cat([corners, corners + 31 + torch.rand(44, 2) * 30], 1)
    priors, boxes = drawn[:40], drawn[40:]
    expected = Matcher(0.7, 0.3, keep_best)(box_iou(boxes, priors))  # -1 is background and -2 ignored.
    found = assign(priors, boxes, keep_best=keep_best)
    assert torch.equal(found.gt_inds, expected + 1)
    assert torch.equal(found.labels[expected >= 0], expected[expected >= 0] + 10)


def test_a_crowd_is_never_background_and_hides_no_object():
    priors, crowd = [[10, 10, 20, 20], [30, 30, 40, 40], [90, 90, 99, 99]], [[0, 0, 50, 50]]
    assert assign(priors, [], crowd).gt_inds.tolist() == [-1, -1, 0]
    assert assign(priors, [[10, 10, 20, 20]], crowd).gt_inds.tolist() == [1, -1, 0]


def test_a_box_that_touches_no_prior_claims_none():
    assert assign([[0, 0, 9, 9]], [[50, 50, 60, 60]], keep_best=True).gt_inds.tolist() == [0]
