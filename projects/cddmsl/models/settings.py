"""The values of a config that follow from its `model`."""

from collections.abc import Iterable, Sequence

from mmdet.registry import MODELS
from mmengine import ConfigDict

from cddmsl.common.errors import InputError
from cddmsl.common.names import PRESETS
from cddmsl.models.detector import Detector

DEFAULT_DETECTOR = "FasterRCNNC4"
_LARGEST_INPUT = 2048  # Attention grows with its fourth power. Tiles are the cheaper way to small objects.


def class_names(classes: str | Sequence[str] | None) -> tuple[str, ...]:
    """The names in `model.classes`, which is a list or the name of a preset."""
    if isinstance(classes, str) and classes in PRESETS:
        return PRESETS[classes]
    if classes is None or isinstance(classes, str):
        raise InputError(f"model.classes is {classes!r}. Give a list of names, or one of {', '.join(PRESETS)}.")
    return tuple(classes)


def detector_class(model: ConfigDict) -> type[Detector]:
    return MODELS.get(model.get("detector", DEFAULT_DETECTOR))


def fit_input(model: ConfigDict, datasets: Iterable[ConfigDict], input_size: int | None = None) -> None:
    """Give the data sets' `FitSquare` steps and mosaics the detector's input format."""
    square = detector_class(model).input_format(model)
    patch = square.pop("patch", 1)
    if input_size is not None:
        if not isinstance(input_size, int) or not 0 < input_size <= _LARGEST_INPUT:
            raise InputError(f"input_size is {input_size!r}. Give up to {_LARGEST_INPUT} pixels, or None.")
        if input_size % patch:
            raise InputError(f"input_size is {input_size}. Give a multiple of the model's patch, {patch} pixels.")
        square["size"] = input_size
    for dataset in datasets:
        for step in dataset.pipeline:
            if step["type"] == "FitSquare":
                step.update(square)
        if dataset.get("mosaic") and "size" in square:
            dataset.mosaic.size = square["size"]
