"""The input of a vision transformer: a square of one size."""

import numpy as np
from mmdet.datasets.transforms import Resize
from mmdet.registry import TRANSFORMS

from cddmsl.common.errors import InputError

_GREY = 128


@TRANSFORMS.register_module()
class FitSquare(Resize):
    """The runner fills in both arguments, from the config's `input_size` and the pretrained model.

    Args:
        stretch: As OWL-ViT's processor does. Otherwise the picture is padded at the right or bottom, as for OWLv2.
    """

    def __init__(self, size: int | None = None, stretch: bool = True) -> None:
        if size is None:
            raise InputError("FitSquare has no size here. Use the copy of the config in the run's work folder.")
        super().__init__((size, size), keep_ratio=not stretch, backend="pillow", interpolation="bicubic")
        self.size = size

    def transform(self, results: dict) -> dict:
        results = super().transform(results)
        height, width = results["img_shape"]
        margins = ((0, self.size - height), (0, self.size - width), (0, 0))
        return results | {"img": np.pad(results["img"], margins, constant_values=_GREY)}
