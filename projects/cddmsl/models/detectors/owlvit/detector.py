"""OWL-ViT (Minderer et al., ECCV 2022) and OWLv2: CLIP already trained on regions, with one box for each patch."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample, SampleList
from mmdet.structures.bbox import bbox_cxcywh_to_xyxy, bbox_overlaps
from mmengine import ConfigDict
from mmengine.structures import InstanceData
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import batched_nms

from cddmsl.common.precision import full_precision
from cddmsl.models.detector import RegionEmbedder
from cddmsl.models.detectors.owlvit import weights
from cddmsl.models.detectors.owlvit.encoder import OwlEncoder
from cddmsl.models.detectors.owlvit.loss import SetLoss

B32 = "google/owlvit-base-patch32"


class Patches(NamedTuple):
    tokens: Tensor  # (N, h, w, width)
    logits: Tensor  # (N, h * w, classes)
    boxes: Tensor  # (N, h * w, 4), `x1 y1 x2 y2` in input pixels, not clipped


@MODELS.register_module()
class OwlViT(RegionEmbedder):
    """The class embeddings start from the text tower and are then learned, so a class needs no telling name.

    Args:
        prompts: The words for each class, in label order.
        pretrained: A name on the hub, or a folder that `save_pretrained` wrote.
        templates: Sentences around a class's words, which stand for `{}`.
        backbone: The settings of `OwlEncoder`.
        train_cfg: The settings of `SetLoss`, and the number of `proposals` that objectives draw their regions from.
        test_cfg: `score_thr`, `nms_iou`, `nms_pre` and `max_per_img`.
        architecture: Read from `pretrained` if absent. Checkpoints store it.
    """

    classification_losses = ("loss_cls",)
    memory_advice = "Lower model.backbone.trained_layers or input_size, which changes the recipe."

    def __init__(
        self,
        prompts: Sequence[str],
        templates: Sequence[str],
        backbone: Mapping,
        test_cfg: Mapping,
        train_cfg: Mapping | None = None,
        pretrained: str = B32,
        architecture: Mapping | None = None,
    ) -> None:
        super().__init__()
        self.prompts, self.pretrained, self.templates = prompts, pretrained, templates
        self.test_cfg, self.score_thr = ConfigDict(test_cfg), test_cfg["score_thr"]
        self.architecture = architecture or weights.read_architecture(pretrained)
        model = weights.empty_model(self.architecture)
        self.backbone: OwlEncoder = OwlEncoder(model, **backbone)
        self.box_head, self.map_channels = model.box_head, self.backbone.width
        self.queries = nn.Parameter(torch.zeros(len(prompts), self.backbone.embed_dim))
        if train_cfg:
            settings = dict(train_cfg)
            self.proposal_count, self.set_loss = settings.pop("proposals"), SetLoss(**settings)

    @classmethod
    def missing_weights(cls, pretrained: str) -> bool:
        is_hub_name = re.fullmatch(r"\w[\w.-]*/[\w.-]+", pretrained)
        return not is_hub_name and super().missing_weights(pretrained)

    @classmethod
    def pretrained_settings(cls, settings: Mapping) -> dict[str, Any]:
        pretrained = settings.get("pretrained", B32)
        return {"architecture": settings.get("architecture") or weights.read_architecture(pretrained)}

    @classmethod
    def input_format(cls, settings: Mapping) -> dict[str, Any]:
        family, vision = (settings["architecture"][key] for key in ("family", "vision"))
        return {"size": vision["image_size"], "patch": vision["patch_size"], "stretch": family == "owlvit"}

    def allow_detections(self, count: int) -> None:
        self.test_cfg.update({key: max(self.test_cfg[key], count) for key in ("nms_pre", "max_per_img")})

    def recipe(self) -> dict[str, Any]:
        return {"model.backbone.trained_layers": self.backbone.trained_layers}

    def load_pretrained(self) -> None:
        model, tokenizer = weights.read(self.pretrained, self.architecture)
        self.backbone.load_state_dict(OwlEncoder(model).state_dict())
        self.box_head.load_state_dict(model.box_head.state_dict())
        self.queries.data.copy_(weights.embed_names(self.prompts, self.templates, model, tokenizer))

    def features(self, images: Tensor) -> Patches:
        with self.encoder_gradients():
            tokens = self.backbone(images)
        flat = tokens.flatten(1, 2)
        return Patches(tokens, self.backbone.logits(flat, self.queries), self._boxes(flat, *tokens.shape[1:3]))

    def feature_map(self, features: Patches) -> Tensor:
        return features.tokens.permute(0, 3, 1, 2)

    def propose(self, features: Patches, samples: SampleList) -> list[Tensor]:
        best = features.logits.detach().amax(2).argsort(dim=1, descending=True)[:, : self.proposal_count]
        return list(features.boxes.detach().take_along_dim(best[..., None], 1))

    def loss(self, features: Patches, samples: SampleList) -> dict[str, Tensor]:
        with full_precision(features.logits.device):
            own = list(map(self.set_loss, features.logits, features.boxes, samples))
        return {name: torch.stack([image[name] for image in own]).mean() for name in own[0]}

    def embed_regions(self, features: Patches, boxes: Sequence[Tensor]) -> Tensor:
        """A region is the patch whose box fits it best. For a proposal, that is the patch that proposed it."""
        views = zip(features.tokens.flatten(1, 2), features.boxes.detach(), boxes, strict=True)
        chosen = [tokens[bbox_overlaps(wanted, own, mode="giou").argmax(1)] for tokens, own, wanted in views]
        return self.backbone.project(torch.cat(chosen))

    def predict(self, features: Patches, samples: SampleList, score_thr: float) -> list[InstanceData]:
        return [self._detections(*own, score_thr) for own in zip(features.logits, features.boxes, samples, strict=True)]

    def _detections(self, logits: Tensor, boxes: Tensor, sample: DetDataSample, score_thr: float) -> InstanceData:
        scores, best = logits.flatten().sigmoid().topk(min(self.test_cfg.nms_pre, logits.numel()))
        limits = boxes.new_tensor(sample.img_shape[::-1]).repeat(2)
        boxes, labels = boxes[best // logits.shape[1]].clamp(min=0).minimum(limits), best % logits.shape[1]
        found = InstanceData(bboxes=boxes, scores=scores, labels=labels)
        found = found[(scores > score_thr) & (boxes[:, 2:] > boxes[:, :2]).all(1)]
        kept = batched_nms(found.bboxes, found.scores, found.labels, self.test_cfg.nms_iou)
        return found[kept[: self.test_cfg.max_per_img]]

    def _boxes(self, tokens: Tensor, rows: int, columns: int) -> Tensor:
        """The head's last layer runs in fp32: in 16 bits, boxes would move by pixels."""
        head, grid = self.box_head, tokens.new_tensor([columns, rows] * 2)
        hidden = F.gelu(head.dense1(F.gelu(head.dense0(tokens)))).float()
        with full_precision(tokens.device):
            # Each box is relative to one of a patch's size, centred on that patch's lower right corner.
            index = torch.arange(rows * columns, device=tokens.device)
            prior = F.pad(torch.stack([index % columns, index // columns], 1), (0, 2)).add(1) / grid
            shares = (head.dense2(hidden) + (prior + 1e-4).log() - (1e-4 - prior).log1p()).sigmoid()
            return bbox_cxcywh_to_xyxy(shares) * grid * self.backbone.patch
