"""Region embeddings: RoIAlign, then the backbone's own `layer4` and pool."""

from collections.abc import Callable, Sequence
from math import ceil
from typing import NamedTuple, cast

import torch
from torch import Tensor
from torchvision.ops import roi_align

from cddmsl.common.precision import active_type
from cddmsl.models.detectors.faster_rcnn.backbone import C4ResNet
from cddmsl.models.detectors.faster_rcnn.layers import Bottleneck, NormConv
from cddmsl.models.ops.roi_align import RegionPool

# Regions in one pass. On a CPU, larger buffers would be fresh pages each time. On a GPU this bounds testing's memory.
CPU_CHUNK, GPU_CHUNK = 128, 512
# A CPU keeps the activations of so many passes, 1.5 MB a region, and makes the others' again in the backward pass.
CPU_KEPT_CHUNKS = 2


class Regions(NamedTuple):
    grids: Sequence[Tensor]  # `layer4`'s output (R, grid_channels, 7, 7), in pieces, since few heads read it
    embedding: Tensor  # (R, embed_dim) fp32, not of unit length


class RegionEncoder:
    """Encodes regions of one batch of feature maps. It owns no weights, and lives for one step.

    `layer4` begins with two 1x1 convolutions. They commute with RoIAlign, so on a CPU, when the regions hold more
    cells than the map, they run once on the map, and every later request reuses the result. A GPU takes
    torchvision's RoIAlign, because it would have to wait for the sizes of `RegionPool`'s tables.
    """

    def __init__(self, backbone: C4ResNet, maps: Tensor) -> None:
        self.backbone, self.maps = backbone, maps
        self.proposals: list[Tensor] = []  # The loss and the objectives share them.
        self._projected: dict[NormConv, Tensor] = {}

    def __call__(self, rois: Tensor) -> Regions:
        """`rois` is (R, 5), possibly empty: image index, then `x1 y1 x2 y2` in input pixels."""
        backbone, side = self.backbone, self.backbone.grid_side
        if not len(rois):
            grid = self.maps.new_zeros(0, backbone.grid_channels, side, side)
            return Regions([grid], backbone.pool(grid))
        through_layer4 = self._reordered(len(rois)) if rois.is_cpu else self._in_order

        def encode(chunk: Tensor) -> tuple[Tensor, Tensor]:
            grid = through_layer4(chunk)
            return grid, backbone.pool(grid)

        chunks = rois.chunk(ceil(len(rois) / (CPU_CHUNK if rois.is_cpu else GPU_CHUNK)))
        dropped = len(chunks) - CPU_KEPT_CHUNKS if rois.is_cpu else 0
        encoded = [backbone.saving_memory(encode, chunk, index < dropped) for index, chunk in enumerate(chunks)]
        grids, embeddings = zip(*encoded, strict=True)
        return Regions(grids, torch.cat(embeddings))

    def _in_order(self, rois: Tensor) -> Tensor:
        backbone = self.backbone
        pooled = roi_align(self.maps.float(), rois, 2 * backbone.grid_side, 1 / backbone.stride, 0, aligned=True)
        return backbone.layer4(pooled.to(active_type(self.maps), memory_format=torch.channels_last))

    def _reordered(self, regions: int) -> Callable[[Tensor], Tensor]:
        backbone, maps, side = self.backbone, self.maps, self.backbone.grid_side
        first, rest = cast(Bottleneck, backbone.layer4[0]), backbone.layer4[1:]
        branches = (first.conv1, cast(NormConv, first.shortcut))
        for conv, bins in zip(branches, (2 * side, side), strict=True):
            if conv not in self._projected and regions * bins**2 >= maps[:, 0].numel():
                self._projected[conv] = conv(maps, shifted=False).float()
        projected = dict(self._projected)  # A recomputation must take the same order, whatever is requested later.

        def branch(conv: NormConv, pool: RegionPool) -> Tensor:
            if conv not in projected:
                return conv(pool(maps.float()))
            # The shift follows the pooling, because samples outside the map are zero.
            dtype = active_type(maps)
            return pool(projected[conv]).to(dtype) + conv.shift.to(dtype).view(-1, 1, 1)

        def encode(rois: Tensor) -> Tensor:
            geometry = (rois, (maps.shape[2], maps.shape[3]), backbone.stride, 2 * side)
            pools = RegionPool(*geometry), RegionPool(*geometry, halved="stride" if backbone.strided else "mean")
            return rest(first.finish(*map(branch, branches, pools)))

        return encode
