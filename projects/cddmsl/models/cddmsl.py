"""The semi-supervised wrapper: a detector, and the objectives that train it on twins."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmdet.models import BaseDetector
from mmdet.registry import MODELS
from mmdet.structures import OptSampleList, SampleList
from torch import Tensor, nn

from cddmsl.datasets.names import PRESETS, ClassList, readable
from cddmsl.errors import InputError
from cddmsl.models.detector import Detector, ImageEncoder
from cddmsl.models.precision import autocast, compute_type
from cddmsl.models.v2l import V2LNeck
from cddmsl.models.views import Part, Views


def class_names(classes: str | Sequence[str] | None) -> tuple[str, ...]:
    """The names in `model.classes`, which is a list or the name of a preset."""
    if isinstance(classes, str) and classes in PRESETS:
        return PRESETS[classes]
    if classes is None or isinstance(classes, str):
        raise InputError(f"model.classes is {classes!r}. Give a list of names, or one of {', '.join(PRESETS)}.")
    return tuple(classes)


@MODELS.register_module()
class CDDMSL(BaseDetector):
    """Trains on the detection loss in burn-in, then adds the objectives. Prediction is the detector's alone.

    The constructor opens no file. `init_weights` loads the pretrained encoder and the mapper.

    Args:
        classes: The class names in label order, or the name of a preset.
        aliases: Further names that data sets use for these classes, as `{name in the data: class}`.
        objectives: By name. None switches an inherited one off.
        v2l: The mapper. Without one, the objectives work on the visual embeddings.
        freeze_encoder_in_burn_in: Train only the new layers at first.
        detector: The registered type of the detector, which takes the remaining keys (`backbone`, `roi_head`, ...).
    """

    def __init__(
        self,
        classes: str | Sequence[str],
        aliases: Mapping[str, str] | None = None,
        objectives: Mapping[str, Mapping | None] | None = None,
        v2l: Mapping | None = None,
        regions_per_image: int = 16,
        freeze_encoder_in_burn_in: bool = False,
        precision: str = "auto",
        data_preprocessor: dict | None = None,
        detector: str = "CLIPFasterRCNN",
        **parts: Any,
    ) -> None:
        super().__init__(data_preprocessor)
        self.class_list = ClassList(class_names(classes), aliases)
        self.classes = self.class_list.names
        self.regions_per_image, self.freeze_encoder_in_burn_in = regions_per_image, freeze_encoder_in_burn_in
        self.precision = precision
        self.detector: Detector = MODELS.build(
            dict(type=detector, prompts=[readable(c) for c in self.classes], **parts)
        )
        chosen = {name: objective for name, objective in (objectives or {}).items() if objective}
        self.v2l: V2LNeck | None = MODELS.build(v2l) if v2l and chosen else None
        width = self.v2l.width if self.v2l else self.detector.encoder.embed_dim
        built = {name: MODELS.build({**objective, "width": width}) for name, objective in chosen.items()}
        self.objectives = nn.ModuleDict(built)
        self.parts: list[Part] = [part for objective in built.values() for part in objective.parts]
        self.joint = False  # `TwoStageTrainingHook` sets the stage before each step.
        self._initial: list[ImageEncoder] = []  # B0. In a list, it stays out of checkpoints and the optimiser.

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def compute_type(self) -> torch.dtype:
        return compute_type(self.precision, self.device)

    def init_weights(self) -> None:
        self.detector.load_encoder()
        self.detector.load_class_embeddings()
        if self.v2l:
            self.v2l.load(self.detector.encoder, self.device, self.compute_type)
        if Part.INITIAL_IMAGE in self.parts:
            self._initial = [copy.deepcopy(self.detector.encoder).requires_grad_(False)]

    def forward(
        self, inputs: Tensor, data_samples: OptSampleList = None, mode: str = "tensor", twins: Tensor | None = None
    ) -> Any:
        with autocast(self.precision, inputs.device):
            if mode == "loss":
                return self.loss(inputs, data_samples, twins)
            return super().forward(inputs, data_samples, mode)

    def loss(self, images: Tensor, samples: SampleList, twins: Tensor | None = None) -> dict[str, Tensor]:
        self.detector.encoder_frozen = self.freeze_encoder_in_burn_in and not self.joint
        features = self.extract_feat(images)
        losses, proposals = self.detector.loss(features, samples)
        if not (self.joint and self.objectives):
            return losses
        if twins is None:
            raise InputError("The objectives need twins. Set train_dataloader.dataset.twins.")
        initial = self._initial[0] if self._initial else None
        views = Views(self.detector, initial, images, twins, samples, features, proposals, self.regions_per_image)
        descriptions = views.describe(self.parts, self.v2l or nn.Identity())
        for objective in self.objectives.values():
            losses |= objective(views, descriptions)
        return losses

    def predict(self, images: Tensor, samples: SampleList, rescale: bool = True) -> SampleList:
        """With `rescale`, boxes are in the original image's pixels."""
        for sample, found in zip(samples, self.detector.predict(self.extract_feat(images), samples), strict=True):
            if rescale:
                found.bboxes = found.bboxes / found.bboxes.new_tensor(sample.scale_factor).repeat(2)
            sample.pred_instances = found
        return samples

    def extract_feat(self, images: Tensor) -> Any:
        return self.detector.features(images)

    def _forward(self, images: Tensor, samples: OptSampleList = None) -> Any:
        return self.extract_feat(images)
