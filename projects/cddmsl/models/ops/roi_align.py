"""Aligned RoIAlign with adaptive sampling, as a weighted sum of feature-map cells."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F


def _axis_weights(start: Tensor, end: Tensor, bins: int, cells: int) -> Tensor:
    """(R,) edges in cell coordinates -> (R, bins, cells): each cell's share in each bin, along one axis."""
    step = ((end - start) / bins)[:, None, None]
    samples = step.ceil().clamp(min=0)
    nth = torch.arange(int(samples.max()), device=start.device)
    bin_start = start[:, None, None] + torch.arange(bins, device=start.device)[:, None] * step
    at = bin_start + (nth + 0.5) * step / samples.clamp(min=1)
    share = ((nth < samples) & (at >= -1) & (at <= cells)) / samples.clamp(min=1)
    at = at.clamp(0, cells - 1)
    low, fraction = at.long(), at.frac()
    weights = at.new_zeros(len(start), bins, cells)
    weights.scatter_add_(2, low, share * (1 - fraction))
    return weights.scatter_add_(2, (low + 1).clamp(max=cells - 1), share * fraction)


class RegionPool:
    """Pools given regions from any map of one size. Bilinear weights are separable, so two small tables hold them.

    Args:
        rois: (R, 5) fp32 with R > 0: image index, then `x1 y1 x2 y2` in input pixels.
        bins: The side of the output.
        halved: Halve that side, by the mean of 2x2 bins or by a stride of 2. It is folded into the weights.
    """

    def __init__(
        self,
        rois: Tensor,
        map_size: tuple[int, int],
        stride: int,
        bins: int,
        halved: Literal["mean", "stride"] | None = None,
    ) -> None:
        height, width = map_size
        x1, y1, x2, y2 = (rois[:, 1:] / stride - 0.5).unbind(1)
        axes = [_axis_weights(y1, y2, bins, height), _axis_weights(x1, x2, bins, width)]
        if halved:
            axes = [axis[:, ::2] if halved == "stride" else (axis[:, ::2] + axis[:, 1::2]) / 2 for axis in axes]
        self.side = side = axes[0].shape[1]
        rows, columns = (axis.flatten(0, 1) for axis in axes)

        # An output bin covers a rectangle of cells. List those of every bin, one bin after another.
        output = torch.arange(len(rois) * side * side, device=rois.device)
        region = output // (side * side)
        row, column = output // side, region * side + output % side
        (top, tall), (left, wide) = _spans(rows), _spans(columns)
        counts = tall[row] * wide[column]
        self.offsets = counts.cumsum(0) - counts
        owner = torch.repeat_interleave(counts)
        nth = torch.arange(len(owner), device=rois.device) - self.offsets[owner]
        row, column = row[owner], column[owner]
        y, x = top[row] + nth // wide[column], left[column] + nth % wide[column]
        self.cells = (rois[:, 0].long()[region[owner]] * height + y) * width + x
        self.weights = rows[row, y] * columns[column, x]

    def __call__(self, maps: Tensor) -> Tensor:
        """(N, C, H, W) fp32 -> (R, C, side, side) fp32. Both are channels last."""
        table = maps.permute(0, 2, 3, 1).flatten(0, 2)
        pooled = F.embedding_bag(self.cells, table, self.offsets, mode="sum", per_sample_weights=self.weights)
        return pooled.view(-1, self.side, self.side, maps.shape[1]).permute(0, 3, 1, 2)


def _spans(weights: Tensor) -> tuple[Tensor, Tensor]:
    """The first cell and the length of each row's run of non-zero weights."""
    used = (weights > 0).byte()
    first, last = used.argmax(1), weights.shape[1] - used.flip(1).argmax(1)
    return first, (last - first) * used.amax(1)
