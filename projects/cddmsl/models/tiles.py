"""Tiled prediction: a closer look where the detector sees small things."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import bbox_overlaps
from mmengine.structures import InstanceData
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import batched_nms

from cddmsl.common.errors import InputError
from cddmsl.models.detector import Detector

MOST_TILES = 64
_PLACES = 9  # Of a tile, along each axis.
_EDGE = 0.01  # A box this near a tile's edge, as a share of its side, is probably cut by it.
_SAME_OBJECT = 0.5  # IoU
_LOWEST_SCORE = 0.01


@dataclass
class Tiles:
    """Chooses tiles one after another, so a picture without small objects gets none.

    Boxes and windows, `detect`'s result aside, are `x1 y1 x2 y2` as shares of the whole picture's sides.

    Args:
        most: The most extra passes for one picture. Each costs as much as the picture. 0 switches them off.
        mirror: Spend the first on the whole picture's mirror image. Wrong for classes that tell left from right.
        zooms: The picture's side over a tile's.
        small: An object gains from a closer look while its side is below this share of the view's.
        least_gain: No tile is cut for less. A sure object that is doubled in size gains 1.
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

        def look(*views: Tensor) -> list[InstanceData]:
            results = detector.predict(detector.features(torch.stack(views)), [sample] * len(views), lowest_score)
            for found in results:
                found.bboxes = found.bboxes / size
            return results

        def padded(picture: Tensor) -> Tensor:
            view = image.clone()
            view[:, :height, :width] = picture
            return view

        def look_at_whole() -> list[InstanceData]:
            if not self.mirror:
                return look(image)
            plain, mirrored = look(image, padded(image[:, :height, :width].flip(2)))
            x1, y1, x2, y2 = mirrored.bboxes.unbind(1)
            mirrored.bboxes = torch.stack([1 - x2, y1, 1 - x1, y2], 1)
            return [plain, mirrored]

        def look_closer(window: Tensor) -> InstanceData:
            pixels, window = cut(window)
            (found,) = look(padded(F.interpolate(pixels[None], (height, width), mode="bicubic", antialias=True)[0]))
            found.bboxes = found.bboxes * (window[2:] - window[:2]).repeat(2) + window[:2].repeat(2)
            return found

        found = self._refined(look_at_whole(), look_closer)
        found.bboxes = found.bboxes * size
        return found[found.scores > score_thr]

    def _refined(self, views: list[InstanceData], detect: Callable[[Tensor], InstanceData]) -> InstanceData:
        """The detections in `views` of the whole picture, with those that `detect` finds in chosen (4,) windows."""
        candidates = self._windows().to(views[0].bboxes.device)
        windows = candidates.new_tensor([[0, 0, 1, 1]] * len(views))
        found = self._merged(views, windows) if views[1:] else views[0]
        while len(views) <= self.most:
            so_far = self._clarity(found.bboxes, windows).amax(0)
            gains = (self._clarity(found.bboxes, candidates) - so_far).clamp(min=0).mul(found.scores**2).sum(1)
            if gains.max() < self.least_gain:
                break
            windows = torch.cat([windows, candidates[gains.argmax(), None]])
            seen = detect(windows[-1])
            views = [*views, seen[_inside(seen.bboxes, windows[-1:])[0]]]
            found = self._merged(views, windows)
        return found

    def _windows(self) -> Tensor:
        corners = torch.cartesian_prod(*[torch.linspace(0, 1, _PLACES)] * 2)
        starts = [(corners * (1 - 1 / zoom), 1 / zoom) for zoom in self.zooms]
        return torch.cat([torch.cat([start, start + side], 1) for start, side in starts])

    def _clarity(self, boxes: Tensor, windows: Tensor) -> Tensor:
        """(windows, boxes): by how many doublings an object falls short of `small`, negated; -inf if it is cut."""
        sides = (boxes[:, 2:] - boxes[:, :2]).prod(1).sqrt().clamp(min=1e-4) / (windows[:, 2:3] - windows[:, :1])
        return (sides / self.small).log2().clamp(max=0).masked_fill(~_inside(boxes, windows), -torch.inf)

    def _merged(self, views: Sequence[InstanceData], windows: Tensor) -> InstanceData:
        """An object's score and box are means over the views that contain it, in which the clearer ones count more."""
        if not (every := InstanceData.cat(list(views))):
            return every
        objects = every[batched_nms(every.bboxes, every.scores, every.labels, _SAME_OBJECT)]
        weights = 4 ** self._clarity(objects.bboxes, windows)
        scores, boxes = torch.zeros_like(objects.scores), torch.zeros_like(objects.bboxes)
        for view, weight in zip(views, weights / weights.sum(0), strict=True):
            if len(view):
                same = bbox_overlaps(objects.bboxes, view.bboxes, eps=1e-12) > _SAME_OBJECT
                score, best = ((same & (objects.labels[:, None] == view.labels)) * view.scores).max(1)
                scores += weight * score
                boxes += (weight * score)[:, None] * view.bboxes[best]
        merged = InstanceData(bboxes=boxes / scores[:, None], scores=scores, labels=objects.labels)[scores > 0]
        return merged[batched_nms(merged.bboxes, merged.scores, merged.labels, _SAME_OBJECT)]


def crop(picture: Tensor, window: Tensor) -> tuple[Tensor, Tensor]:
    """The pixels of a (3, H, W) picture that a (4,) window touches, and the window that they fill."""
    size = window.new_tensor(picture.shape[:0:-1]).repeat(2)
    edges = torch.cat([(window * size)[:2].floor(), (window * size)[2:].ceil()]).minimum(size)
    x1, y1, x2, y2 = edges.long().tolist()
    return picture[:, y1:y2, x1:x2], edges / size


def _inside(boxes: Tensor, windows: Tensor) -> Tensor:
    """(windows, boxes). Where a window's edge is the picture's, it cuts nothing."""
    starts, ends = windows[:, None, :2], windows[:, None, 2:]
    margin = _EDGE * (ends - starts)
    clear_of_start = (starts < 1e-4) | (boxes[:, :2] >= starts + margin)
    clear_of_end = (ends > 1 - 1e-4) | (boxes[:, 2:] <= ends - margin)
    return (clear_of_start & clear_of_end).all(2)
