"""Tiled prediction: further passes over enlarged parts, where the detector finds small objects."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import bbox_flip, bbox_overlaps
from mmengine.structures import InstanceData
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import batched_nms

from cddmsl.common.errors import InputError
from cddmsl.models.detector import Detector

MOST_TILES = 64
_POSITIONS = 9  # Of a tile, along each axis.
_EDGE_MARGIN = 0.01  # A box this near a tile's edge, as a share of its side, is probably cut by it.
_SAME_OBJECT_IOU = 0.5
_LOWEST_SCORE = 0.01


@dataclass
class Tiles:
    """Chooses tiles one after another, so a picture without small objects gets none.

    Boxes and windows, `detect`'s result aside, are `x1 y1 x2 y2` as shares of the whole picture's sides.

    Args:
        most: The most extra passes for one picture. Each costs as much as the picture. 0 switches them off.
        mirror: Spend the first on the whole picture's mirror image. Wrong for classes that tell left from right.
        zooms: The picture's side over a tile's.
        small: An object gains from a tile while its side is below this share of the view's.
        least_gain: No tile is cut for less. An object with a score of 1 that is doubled in size gains 1.
    """

    most: int = 0
    mirror: bool = False
    zooms: Sequence[float] = (2.0, 3.0, 4.0)
    small: float = 0.15
    least_gain: float = 0.15

    def __post_init__(self) -> None:
        if not (isinstance(self.most, int) and 0 <= self.most <= MOST_TILES) or min(self.zooms, default=0) <= 1:
            raise InputError(f"model.tiles needs a whole `most` from 0 to {MOST_TILES}, and `zooms` above 1.")

    def detect(
        self,
        detector: Detector,
        image: Tensor,
        sample: DetDataSample,
        cut: Callable[[Tensor], tuple[Tensor, Tensor]],
        score_thr: float,
    ) -> InstanceData:
        """What `detector.predict` gives for one padded (3, H, W) input.

        Args:
            cut: Gives `crop`'s result for a window, normalised and at the best resolution there is.
        """
        height, width = sample.img_shape
        size = image.new_tensor([width, height] * 2)
        # The choice of tiles and the merged scores must not depend on what the caller wants to see.
        lowest_score = min(score_thr, _LOWEST_SCORE)

        def predict(pictures: Tensor) -> list[InstanceData]:
            padded = image.repeat(len(pictures), 1, 1, 1)
            padded[:, :, :height, :width] = pictures
            results = detector.predict(detector.features(padded), [sample] * len(pictures), lowest_score)
            for found in results:
                found.bboxes = found.bboxes / size
            return results

        whole = image[None, :, :height, :width]
        views = predict(torch.cat([whole, whole.flip(3)]) if self.mirror else whole)
        windows = image.new_tensor([[0, 0, 1, 1]] * len(views))
        if self.mirror:
            views[1].bboxes = bbox_flip(views[1].bboxes, img_shape=(1, 1))
        merged = self._merged(views, windows) if self.mirror else views[0]
        while len(views) <= self.most and (window := self._best_window(merged, windows)) is not None:
            pixels, exact = cut(window)
            (found,) = predict(F.interpolate(pixels[None], (height, width), mode="bicubic", antialias=True))
            found.bboxes = found.bboxes * (exact[2:] - exact[:2]).repeat(2) + exact[:2].repeat(2)
            views.append(found[_inside(found.bboxes, window[None])[0]])
            windows = torch.cat([windows, window[None]])
            merged = self._merged(views, windows)
        merged.bboxes = merged.bboxes * size
        return merged[merged.scores > score_thr]

    def _best_window(self, found: InstanceData, windows: Tensor) -> Tensor | None:
        """The (4,) window that shows these objects most clearly, beyond what `windows` do. None if it gains little."""
        corners = torch.cartesian_prod(*[torch.linspace(0, 1, _POSITIONS)] * 2)
        starts = [(corners * (1 - 1 / zoom), 1 / zoom) for zoom in self.zooms]
        candidates = torch.cat([torch.cat([start, start + side], 1) for start, side in starts]).to(windows.device)
        so_far = self._clarity(found.bboxes, windows).amax(0)
        gains = (self._clarity(found.bboxes, candidates) - so_far).clamp(min=0).mul(found.scores**2).sum(1)
        return candidates[gains.argmax()] if gains.max() >= self.least_gain else None

    def _clarity(self, boxes: Tensor, windows: Tensor) -> Tensor:
        """(windows, boxes): by how many doublings an object falls short of `small`, negated; -inf if it is cut."""
        sides = (boxes[:, 2:] - boxes[:, :2]).prod(1).sqrt().clamp(min=1e-4) / (windows[:, 2:3] - windows[:, :1])
        return (sides / self.small).log2().clamp(max=0).masked_fill(~_inside(boxes, windows), -torch.inf)

    def _merged(self, views: Sequence[InstanceData], windows: Tensor) -> InstanceData:
        """An object's score and box are means over the views that contain it, in which the clearer ones count more."""
        if not (every := InstanceData.cat(list(views))):
            return every
        objects = every[batched_nms(every.bboxes, every.scores, every.labels, _SAME_OBJECT_IOU)]
        weights = 4 ** self._clarity(objects.bboxes, windows)
        scores, boxes = torch.zeros_like(objects.scores), torch.zeros_like(objects.bboxes)
        for view, weight in zip(views, weights / weights.sum(0), strict=True):
            if len(view):
                same = bbox_overlaps(objects.bboxes, view.bboxes, eps=1e-12) > _SAME_OBJECT_IOU
                score, best = ((same & (objects.labels[:, None] == view.labels)) * view.scores).max(1)
                scores += weight * score
                boxes += (weight * score)[:, None] * view.bboxes[best]
        merged = InstanceData(bboxes=boxes / scores[:, None], scores=scores, labels=objects.labels)[scores > 0]
        return merged[batched_nms(merged.bboxes, merged.scores, merged.labels, _SAME_OBJECT_IOU)]


def crop(picture: Tensor, window: Tensor) -> tuple[Tensor, Tensor]:
    """The pixels of a (3, H, W) picture that a (4,) window touches, and the window that they fill."""
    size = window.new_tensor(picture.shape[:0:-1]).repeat(2)
    edges = torch.cat([(window * size)[:2].floor(), (window * size)[2:].ceil()]).minimum(size)
    x1, y1, x2, y2 = edges.long().tolist()
    return picture[:, y1:y2, x1:x2], edges / size


def _inside(boxes: Tensor, windows: Tensor) -> Tensor:
    """(windows, boxes). Where a window's edge is the picture's, it cuts nothing."""
    starts, ends = windows[:, None, :2], windows[:, None, 2:]
    margin = _EDGE_MARGIN * (ends - starts)
    clear_of_start = (starts < 1e-4) | (boxes[:, :2] >= starts + margin)
    clear_of_end = (ends > 1 - 1e-4) | (boxes[:, 2:] <= ends - margin)
    return (clear_of_start & clear_of_end).all(2)
