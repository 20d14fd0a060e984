"""Region embeddings: RoIAlign, then the backbone's own `layer4` and attention pool."""

from typing import NamedTuple

import torch
from torch import Tensor

from cddmsl.models.backbone import CLIPResNet, NormConv
from cddmsl.models.precision import active_type
from cddmsl.models.roi_align import RegionPool

# Regions per pass on a CPU. More would not fit the cache, and would get fresh pages from the allocator each time.
CPU_CHUNK = 64


class Regions(NamedTuple):
    grid: Tensor  # (R, grid_channels, 7, 7): the output of `layer4`
    embedding: Tensor  # (R, embed_dim) fp32, not of unit length


class RegionEncoder:
    """Encodes regions of one batch of feature maps. It owns no weights, and lives for one step.

    `layer4` begins with two 1x1 convolutions. They commute with RoIAlign, so when the regions hold more cells
    than the map, they run once on the map, and every later request reuses the result.
    """

    def __init__(self, backbone: CLIPResNet, maps: Tensor) -> None:
        self.backbone, self.maps = backbone, maps
        self._projected: dict[NormConv, Tensor] = {}

    def __call__(self, rois: Tensor) -> Regions:
        """`rois` is (R, 5), possibly empty: image index, then `x1 y1 x2 y2` in input pixels."""
        backbone = self.backbone
        first, *rest = backbone.layer4
        if not len(rois):
            side = backbone.grid_side
            grid = self.maps.new_zeros(0, backbone.grid_channels, side, side)
            return Regions(grid, backbone.attnpool(grid))
        size, bins = (self.maps.shape[2], self.maps.shape[3]), 2 * backbone.grid_side
        grids = []
        for chunk in rois.split(CPU_CHUNK if rois.is_cpu else len(rois)):
            reduced = self._pooled(first.conv1, RegionPool(chunk, size, backbone.stride, bins), len(rois))
            shortcut = self._pooled(first.shortcut, RegionPool(chunk, size, backbone.stride, bins, 2), len(rois))
            grid = first.finish(reduced, shortcut)
            for block in rest:
                grid = block(grid)
            grids.append(grid)
        grid = torch.cat(grids)
        return Regions(grid, backbone.attnpool(grid))

    def _pooled(self, conv: NormConv, pool: RegionPool, regions: int) -> Tensor:
        if conv not in self._projected:
            if regions * pool.side**2 < self.maps[:, 0].numel():
                return conv(pool(self.maps.float()))
            self._projected[conv] = conv(self.maps, shifted=False).float()
        # The shift follows the pooling, because samples outside the map are zero.
        return (pool(self._projected[conv]) + conv.shift.view(-1, 1, 1)).to(active_type(self.maps))
