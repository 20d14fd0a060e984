"""The semi-supervised wrapper: a detector, and the objectives that train it on twins."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmdet.models import BaseDetector
from mmdet.registry import MODELS
from mmdet.structures import OptSampleList, SampleList
from torch import Tensor, nn

from cddmsl.common.errors import InputError
from cddmsl.common.mirroring import may_mirror
from cddmsl.common.names import ClassList
from cddmsl.common.precision import autocast, compute_type
from cddmsl.models.detector import Detector, ImageEncoder, RegionEmbedder
from cddmsl.models.inference import Inference
from cddmsl.models.language.v2l import V2LNeck
from cddmsl.models.objectives.base import Objective, Sizes
from cddmsl.models.objectives.gather import rows_of_all_processes
from cddmsl.models.settings import DEFAULT_DETECTOR, class_names
from cddmsl.models.tiles import Tiles
from cddmsl.models.views import Pairs, Part, Views

_MOST_DETECTIONS = 2000  # In one pass. Merging tiles takes memory for each pair of them.
Rows = dict[tuple[str, str], Tensor]  # By objective and loss name.


def class_prompts(classes: ClassList, descriptions: Mapping[str, str]) -> list[str]:
    """The words for each class: its description, or else its name."""
    prompts = classes.prompts()
    for name, words in descriptions.items():
        if (label := classes.index(name)) is None:
            raise InputError(f"model.descriptions has {name!r}, which is no class. Choose from {list(classes.names)}.")
        prompts[label] = words
    return prompts


@MODELS.register_module()
class CDDMSL(BaseDetector):
    """Trains on the detection loss in burn-in, then adds the objectives. Prediction is the detector's alone.

    The constructor opens no file. `init_weights` loads the pretrained encoder and the mapper.

    Args:
        classes: The class names in label order, or the name of a preset.
        aliases: Further names that data sets use for these classes, as `{name in the data: class}`.
        descriptions: Plain words for classes whose names say little, as `{class: words}`.
        objectives: By name. None switches an inherited one off.
        v2l: The mapper. Without one, the objectives work on the visual embeddings.
        freeze_encoder_in_burn_in: Train only the new layers at first.
        teacher_momentum: The detector's share in each update of the teacher, if an objective needs one.
        tiles: The settings of `Tiles`, for small objects in prediction.
        mirror: Whether training, teaching and prediction may mirror pictures. By default they may, unless a class
            name speaks of left or right.
        one_class: Give each object only its likeliest class.
        detector: The registered type of the detector, which takes the remaining keys (`backbone`, `roi_head`, ...).
    """

    _is_init: bool  # MMEngine's mark of loaded weights.

    def __init__(
        self,
        classes: str | Sequence[str],
        aliases: Mapping[str, str] | None = None,
        descriptions: Mapping[str, str] | None = None,
        objectives: Mapping[str, Mapping | None] | None = None,
        v2l: Mapping | None = None,
        regions_per_image: int = 16,
        freeze_encoder_in_burn_in: bool = False,
        teacher_momentum: float = 0.0004,
        tiles: Mapping | None = None,
        mirror: bool | None = None,
        one_class: bool = False,
        precision: str = "auto",
        data_preprocessor: dict | None = None,
        detector: str = DEFAULT_DETECTOR,
        **parts: Any,
    ) -> None:
        super().__init__(data_preprocessor)
        self.class_list = ClassList(class_names(classes), aliases)
        self.classes = self.class_list.names
        self.regions_per_image, self.freeze_encoder_in_burn_in = regions_per_image, freeze_encoder_in_burn_in
        self.teacher_momentum, self.precision = teacher_momentum, precision
        self.tiles, self.one_class = Tiles(**(tiles or {})), one_class
        self.mirror = may_mirror(self.classes, mirror)
        self.tiles.mirror &= self.mirror
        prompts = class_prompts(self.class_list, descriptions or {})
        self.detector = MODELS.build(dict(type=detector, prompts=prompts, **parts))

        chosen = {name: objective for name, objective in (objectives or {}).items() if objective}
        self.v2l: V2LNeck | None = MODELS.build(v2l) if v2l and chosen else None
        self._objectives = {name: self._build_objective(name, settings) for name, settings in chosen.items()}
        self.objectives = nn.ModuleDict(self._objectives)
        self._parts = [part for objective in self._objectives.values() for part in objective.parts]
        needs_teacher = any("teacher" in objective.needs for objective in self._objectives.values())
        self.teacher = copy.deepcopy(self.detector).requires_grad_(False) if needs_teacher else None
        self.joint = False  # `TwoStageTrainingHook` sets the stage before each step.
        self._initial: list[ImageEncoder] = []  # B0. In a list, it stays out of checkpoints and the optimiser.

    @property
    def student(self) -> Detector:
        """The detector, under the name that MMDetection's `MeanTeacherHook` looks for."""
        return self.detector

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def compute_type(self) -> torch.dtype:
        return compute_type(self.precision, self.device)

    @property
    def compares_images(self) -> bool:
        """Whether this step has a loss that needs the whole batch at once."""
        return self.joint and any(type(o).rows is not Objective.rows for o in self._objectives.values())

    def embedder(self, user: str) -> RegionEmbedder:
        """The detector, if it has the embeddings that `user` needs."""
        if not isinstance(self.detector, RegionEmbedder):
            raise InputError(
                f"{user} needs embeddings of images and regions, and {type(self.detector).__name__} gives none. "
                "Choose FasterRCNNC4 or OwlViT as model.detector, or do without it."
            )
        return self.detector

    def _build_objective(self, name: str, settings: Mapping) -> Objective:
        detector = self.embedder(f"The objective {name!r}")
        sizes = Sizes(self.v2l.width if self.v2l else detector.backbone.embed_dim, detector.map_channels)
        return MODELS.build({**settings, "sizes": sizes})

    def load_pretrained(self) -> None:
        """Loads only once, since a mapper's training may need the encoder before `init_weights`."""
        if not self._is_init:
            self.detector.load_pretrained()
            self._is_init = True

    def init_weights(self) -> None:
        self.load_pretrained()
        if self.v2l:
            self.v2l.load(self.detector.backbone, self.device, self.compute_type)
        if Part.INITIAL_IMAGE in self._parts:
            self._initial = [copy.deepcopy(self.detector.backbone).requires_grad_(False)]
        for objective in self._objectives.values():
            objective.load(self.device, self.compute_type)

    def forward(self, inputs: Tensor, data_samples: OptSampleList = None, mode: str = "tensor", **more: Any) -> Any:
        """Beside MMDetection's modes, "terms" and "rows" call those methods, for a batch that is split into passes."""
        with autocast(self.precision, inputs.device):
            if mode in ("loss", "terms", "rows"):
                return getattr(self, mode)(inputs, data_samples, **more)
            return super().forward(inputs, data_samples, mode)

    def loss(self, images: Tensor, samples: SampleList, **more: Any) -> dict[str, Tensor]:
        losses, rows = self.terms(images, samples, **more)
        return losses | self.batch_losses(rows)

    def terms(self, images: Tensor, samples: SampleList, **more: Any) -> tuple[dict[str, Tensor], Rows]:
        """The losses that are means over images, and these images' rows for the others."""
        views = self.views(images, samples, **more)
        losses = self.detector.loss(views.labelled.features, samples)
        if not self.joint:
            return losses, {}
        rows = self._rows(views)
        for objective in self._objectives.values():
            losses |= objective(views)
        return losses, rows

    def rows(self, images: Tensor, samples: SampleList, **more: Any) -> Rows:
        return self._rows(self.views(images, samples, **more))

    def batch_losses(self, rows: Rows) -> dict[str, Tensor]:
        """The losses that compare images, from all rows of this process."""
        return {
            name: self._objectives[owner].batch_loss(name, rows_of_all_processes(own))
            for (owner, name), own in rows.items()
        }

    def views(
        self, images: Tensor, samples: SampleList, twins: Tensor | None = None, unlabelled: Mapping | None = None
    ) -> Views:
        self.detector.encoder_frozen = self.freeze_encoder_in_burn_in and not self.joint
        views = Views(Pairs(self.detector, images, twins, samples, self.regions_per_image), v2l=self.v2l)
        views.initial_encoder, views.teacher = next(iter(self._initial), None), self.teacher
        if unlabelled:
            images, twins, samples = (unlabelled[key] for key in ("inputs", "twins", "data_samples"))
            views.unlabelled = Pairs(self.detector, images, twins, samples, self.regions_per_image)
        return views

    def _rows(self, views: Views) -> Rows:
        views.describe(self._parts)
        return {(owner, name): rows for owner, o in self._objectives.items() for name, rows in o.rows(views).items()}

    def predict(self, images: Tensor, samples: SampleList, rescale: bool = True) -> SampleList:
        """With `rescale`, boxes are in the original image's pixels."""
        infer = Inference(self.detector, self.detector.score_thr, self.one_class, self.tiles, self.data_preprocessor)
        for sample, found in zip(samples, infer(images, samples), strict=True):
            if rescale:
                found.bboxes = found.bboxes / found.bboxes.new_tensor(sample.scale_factor).repeat(2)
            sample.pred_instances = found
        return samples

    def lift_detection_limits(self) -> None:
        """For prediction, where the score threshold should decide what is kept."""
        self.detector.allow_detections(_MOST_DETECTIONS)

    def extract_feat(self, images: Tensor) -> Any:
        return self.detector.features(images)

    def _forward(self, images: Tensor, samples: OptSampleList = None) -> Tensor:
        return self.embedder('The mode "tensor"').feature_map(self.extract_feat(images))
