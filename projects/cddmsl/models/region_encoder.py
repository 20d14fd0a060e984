"""Region embeddings: RoIAlign, then the backbone's own `layer4` and pool."""

from typing import NamedTuple, cast

import torch
from torch import Tensor

from cddmsl.models.backbone import C4ResNet
from cddmsl.models.layers import Bottleneck, NormConv
from cddmsl.models.precision import active_type
from cddmsl.models.roi_align import RegionPool

# Regions per pass. On a CPU more would not fit the cache; on a GPU this only bounds the memory of testing.
CPU_CHUNK, GPU_CHUNK = 64, 512


class Regions(NamedTuple):
    grid: Tensor  # (R, grid_channels, 7, 7): the output of `layer4`
    embedding: Tensor  # (R, embed_dim) fp32, not of unit length


class RegionEncoder:
    """Encodes regions of one batch of feature maps. It owns no weights, and lives for one step.

    `layer4` begins with two 1x1 convolutions. They commute with RoIAlign, so when the regions hold more cells
    than the map, they run once on the map, and every later request reuses the result.
    """

    def __init__(self, backbone: C4ResNet, maps: Tensor) -> None:
        self.backbone, self.maps = backbone, maps
        self._projected: dict[NormConv, Tensor] = {}

    def __call__(self, rois: Tensor) -> Regions:
        """`rois` is (R, 5), possibly empty: image index, then `x1 y1 x2 y2` in input pixels."""
        backbone, maps, side = self.backbone, self.maps, self.backbone.grid_side
        first, rest = cast(Bottleneck, backbone.layer4[0]), backbone.layer4[1:]
        branches = (first.conv1, cast(NormConv, first.shortcut))
        for conv, bins in zip(branches, (2 * side, side), strict=True):
            if conv not in self._projected and len(rois) * bins**2 >= maps[:, 0].numel():
                self._projected[conv] = conv(maps, shifted=False).float()
        projected = dict(self._projected)  # A recomputation must take the same order, whatever is requested later.

        def branch(conv: NormConv, pool: RegionPool) -> Tensor:
            if conv not in projected:
                return conv(pool(maps.float()))
            # The shift follows the pooling, because samples outside the map are zero.
            return (pool(projected[conv]) + conv.shift.view(-1, 1, 1)).to(active_type(maps))

        def encode(chunk: Tensor) -> Tensor:
            geometry = (chunk, (maps.shape[2], maps.shape[3]), backbone.stride, 2 * side)
            pools = RegionPool(*geometry), RegionPool(*geometry, halved="stride" if backbone.strided else "mean")
            return rest(first.finish(*map(branch, branches, pools)))

        chunks = rois.split(CPU_CHUNK if rois.is_cpu else GPU_CHUNK) if len(rois) else ()
        grids = [backbone.saving_memory(encode, chunk) for chunk in chunks]
        grid = torch.cat(grids) if grids else maps.new_zeros(0, backbone.grid_channels, side, side)
        return Regions(grid, backbone.pool(grid))
