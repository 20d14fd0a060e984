"""Tiles around a stand-in detector that finds white squares, but is sure and exact only about large ones."""

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from torchvision.ops import box_iou

from cddmsl.common.errors import InputError
from cddmsl.models.tiles import Tiles, crop

SAMPLE = DetDataSample(metainfo={"img_shape": (200, 300)})


class Blobs:
    score_thr, passes = 0.0, 0

    def features(self, images):
        self.passes += len(images)
        return images

    def predict(self, images, samples, score_thr):
        return [self.blobs(image, score_thr) for image in images]

    def blobs(self, image, score_thr):
        _, _, blobs, _ = cv2.connectedComponentsWithStats((image[0] > 0.5).byte().numpy())
        boxes = torch.tensor(blobs[1:, :4]).float()
        scores = (boxes[:, 2:].prod(1).sqrt() / 25).clamp(0.6, 0.99)
        boxes[:, 2:] += boxes[:, :2]
        found = InstanceData(bboxes=boxes, scores=scores, labels=torch.zeros(len(boxes), dtype=torch.long))
        return found[scores > score_thr]


def detect(boxes, detector=None, **settings):
    """`boxes` are in the input's pixels. The original is four times as large, and the input is padded."""
    original = torch.zeros(3, 800, 1200)
    for x1, y1, x2, y2 in 4 * np.array(boxes, int).reshape(-1, 4):
        original[:, y1:y2, x1:x2] = 1
    image = torch.nn.functional.pad(original[:, 2::4, 2::4], (0, 20, 0, 8))
    detector = detector or Blobs()
    return Tiles(**settings).detect(
        detector, image, SAMPLE, lambda window: crop(original, window), detector.score_thr
    ), detector.passes


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("boxes", [[], [[20, 30, 120, 150]]])
def test_a_picture_without_small_objects_gets_no_tile(boxes, mirror):
    found, passes = detect(boxes, most=4, mirror=mirror)
    assert (found.bboxes.round().tolist(), passes) == (boxes, 1 + mirror)
    assert found.scores.tolist() == pytest.approx([0.99] * len(boxes))


@given(
    st.lists(st.tuples(st.integers(0, 9), st.integers(0, 6)), min_size=1, max_size=6, unique=True), st.integers(1, 4)
)
def test_small_objects_keep_their_place_and_come_once(cells, most):
    boxes = [[32 * x, 31 * y, 32 * x + 10, 31 * y + 8] for x, y in cells]
    found, passes = detect(boxes, most=most, least_gain=0.1)
    assert 1 < passes <= 1 + most
    assert len(found) == len(boxes)
    assert box_iou(torch.tensor(boxes), found.bboxes).amax(1).min() > 0.8
    assert found.scores.max() > 0.65  # The whole picture alone gives 0.6.


def test_a_large_object_is_not_cut_up_by_the_tiles_of_its_neighbours():
    large = [60, 40, 290, 190]
    found, passes = detect([[45, 60, 53, 68], [45, 90, 53, 98], large], most=3)
    assert passes > 1
    assert len(found) == 3
    assert large in found.bboxes.round().tolist()


def test_the_threshold_only_filters():
    boxes, strict = [[45, 60, 53, 68], [45, 90, 53, 98], [250, 150, 253, 153]], Blobs()
    strict.score_thr = 0.7
    every, sure = detect(boxes, most=1)[0], detect(boxes, strict, most=1)[0]
    assert (len(every), len(sure)) == (3, 2)
    assert torch.equal(sure.scores, every.scores[:2])


@pytest.mark.parametrize("settings", [{"most": -1}, {"most": 1000}, {"zooms": [1]}, {"zooms": []}])
def test_senseless_settings_are_refused(settings):
    with pytest.raises(InputError, match="tiles"):
        Tiles(**settings)
