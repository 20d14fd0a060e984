"""A 3x3 convolution of many small squares in the frequency domain, with a third of the multiplications or fewer."""

from functools import cache
from itertools import product
from math import isqrt, pi
from typing import Any

import torch
from torch import Tensor

_TERMS_PER_SLAB = 32  # So many transformed kernels fit the cache. All at once would take 177 MB in RN50.
# Every call transforms the kernels, which takes this many squares of at most this side to pay.
FEWEST_SQUARES, LARGEST_SIDE = 64, 14


@cache
def _transforms(side: int, dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
    """Real matrices for K terms: the factors of a square (K, side²) and a kernel (K, 9), and the sums (K, side²).

    A zero-padded convolution is a cyclic one with a period of `side + 1`, so it is a product at each frequency.
    Opposite frequencies are conjugate, and one of them is enough. Its complex product takes three real ones:
    cos(a + b + c) is 4/3 of the sum of cos(a + t) cos(b + t) cos(c + t) over the three thirds t of a turn.
    """
    period = side + 1
    terms: list[tuple[float, ...]] = []
    for frequency in product(range(period), repeat=2):
        opposite = tuple(-f % period for f in frequency)
        if frequency == opposite:
            terms.append((*frequency, 0, 1))
        elif frequency < opposite:
            terms += [(*frequency, third / 3, 2 * 4 / 3) for third in range(3)]
    frequencies, turns, shares = torch.tensor(terms, dtype=torch.float64).split([2, 1, 1], 1)

    def waves(steps: Tensor) -> Tensor:
        return (2 * pi * (frequencies @ torch.cartesian_prod(steps, steps).double().T / period + turns)).cos()

    cells, taps = torch.arange(side), torch.arange(-1, 2)
    return waves(cells).to(dtype), waves(-taps).to(dtype), (waves(-cells) * shares / period**2).to(dtype)


def spectral_pays(x: Tensor) -> bool:
    return x.is_cpu and len(x) >= FEWEST_SQUARES and x.shape[2] == x.shape[3] <= LARGEST_SIDE


def spectral_conv(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`F.conv2d(x, weight, bias, padding=1)` for (N, C, side, side) on a CPU. All three have one type."""
    return _Convolution.apply(x, weight).add_(bias.view(-1, 1, 1))


class _Convolution(torch.autograd.Function):
    """The factors are large and cheap, so the backward pass makes them again, where autograd would keep them."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(x, weight)
        of_squares, of_kernels, of_results = _transforms(x.shape[2], x.dtype)
        factors, taps = _factors(of_squares, x), _taps(weight)
        products = factors.new_empty(*factors.shape[:2], len(weight))
        for rows, own, out in _slabs(of_kernels, factors, products):
            torch.bmm(own, (rows @ taps).view(len(rows), -1, len(weight)), out=out)
        return _squares(of_results, products)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        x, weight = context.saved_tensors
        of_squares, of_kernels, of_results = _transforms(x.shape[2], x.dtype)
        factors, at_products, taps = _factors(of_squares, x), _factors(of_results, gradient), _taps(weight)
        at_taps = torch.zeros_like(taps, dtype=torch.promote_types(x.dtype, torch.float32))
        for rows, own, at_own in _slabs(of_kernels, factors, at_products):
            at_taps += rows.T @ (own.mT @ at_own).flatten(1)
            torch.bmm(at_own, (rows @ taps).view(len(rows), -1, len(weight)).mT, out=own)  # Now their gradient.
        return _squares(of_squares, factors), at_taps.view(3, 3, -1, len(weight)).permute(3, 2, 0, 1)


def _slabs(*tensors: Tensor) -> zip:
    return zip(*(tensor.split(_TERMS_PER_SLAB) for tensor in tensors), strict=True)


def _taps(weight: Tensor) -> Tensor:
    """(outputs, inputs, 3, 3) -> (9, inputs * outputs)."""
    return weight.permute(2, 3, 1, 0).reshape(9, -1)


def _factors(transform: Tensor, squares: Tensor) -> Tensor:
    """(N, C, side, side) -> (K, N, C)."""
    return (transform @ squares.permute(2, 3, 0, 1).flatten(2).flatten(0, 1)).unflatten(1, squares.shape[:2])


def _squares(transform: Tensor, factors: Tensor) -> Tensor:
    """(K, N, C) -> (N, C, side, side), channels last."""
    side = isqrt(transform.shape[1])
    cells = (transform.T @ factors.flatten(1)).view(side, side, *factors.shape[1:])
    return cells.permute(2, 3, 0, 1).clone(memory_format=torch.channels_last)
