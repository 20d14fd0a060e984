"""Faster R-CNN C4."""

from collections.abc import Mapping, Sequence
from functools import partial

import torch
from mmdet.registry import MODELS
from mmdet.structures import SampleList
from mmdet.structures.bbox import bbox2roi
from mmengine import ConfigDict
from mmengine.structures import InstanceData
from torch import Tensor

from cddmsl.models.detector import RegionEmbedder
from cddmsl.models.detectors.faster_rcnn import class_embeddings, encoder_weights
from cddmsl.models.detectors.faster_rcnn.backbone import C4ResNet
from cddmsl.models.detectors.faster_rcnn.layers import NormConv
from cddmsl.models.detectors.faster_rcnn.region_encoder import RegionEncoder, Regions
from cddmsl.models.detectors.faster_rcnn.sampling import ExampleSampler


@MODELS.register_module()
class FasterRCNNC4(RegionEmbedder):
    """The paper's detector.

    Args:
        prompts: The words for each class, in label order.
        pretrained: "openai", "imagenet", or a file of CLIP, RegionCLIP or torchvision's ResNet.
        class_embeddings: A (classes, embed_dim) matrix file to use in place of embedding the prompts.
    """

    classification_losses = ("loss_rpn_cls", "loss_cls")
    memory_advice = "Lower model.train_cfg.rcnn.sampler.num or the image size, which changes the recipe."

    def __init__(
        self,
        prompts: Sequence[str],
        backbone: Mapping,
        rpn_head: Mapping,
        roi_head: Mapping,
        test_cfg: Mapping,
        train_cfg: Mapping | None = None,
        pretrained: str = "openai",
        class_embeddings: str | None = None,
    ) -> None:
        super().__init__()
        self.prompts, self.pretrained, self.class_embeddings = prompts, pretrained, class_embeddings
        self.train_cfg, self.test_cfg = ConfigDict(train_cfg or {}), ConfigDict(test_cfg)
        self.score_thr = self.test_cfg.rcnn.score_thr
        self.backbone: C4ResNet = MODELS.build(backbone)
        self.map_channels = self.backbone.map_channels
        self.rpn_head = MODELS.build(dict(rpn_head, in_channels=self.map_channels, train_cfg=self.train_cfg.get("rpn")))
        self.roi_head = MODELS.build({**roi_head, "backbone": self.backbone, "classes": len(prompts)})
        if train_cfg:
            self.sampler = ExampleSampler(self.train_cfg.rcnn.assigner, self.train_cfg.rcnn.sampler)

    @classmethod
    def missing_weights(cls, pretrained: str) -> bool:
        return pretrained not in encoder_weights.ON_THE_HUB and super().missing_weights(pretrained)

    def allow_detections(self, count: int) -> None:
        self.test_cfg.rcnn.max_per_img = max(self.test_cfg.rcnn.max_per_img, count)

    def state_as_trained(self, dtype: torch.dtype) -> dict[str, Tensor]:
        """Rounding moves CLIP's embeddings by 4%, and the heads have learned from the moved ones."""
        state = self.state_dict()
        for name, conv in self.named_modules():
            if isinstance(conv, NormConv) and dtype != torch.float32:
                state[f"{name}.weight"], state[f"{name}.shift"] = conv.rounded(dtype)
        return state

    def load_pretrained(self) -> None:
        image_tower, text_tower = encoder_weights.read(self.pretrained)
        encoder_weights.load_image_tower(self.backbone, image_tower)
        if (embeddings := getattr(self.roi_head.classifier, "embeddings", None)) is None:
            return
        if self.class_embeddings:
            embeddings.copy_(class_embeddings.read_matrix(self.class_embeddings, *embeddings.shape))
        else:
            embeddings.copy_(class_embeddings.embed_names(self.prompts, text_tower, embeddings.device))

    def features(self, images: Tensor) -> RegionEncoder:
        with self.encoder_gradients():
            return RegionEncoder(self.backbone, self.backbone(images)[0])

    def feature_map(self, features: RegionEncoder) -> Tensor:
        return features.maps

    def loss(self, features: RegionEncoder, samples: SampleList) -> dict[str, Tensor]:
        rpn_losses = list(map(self.rpn_head.loss, features.maps, samples))
        examples = list(map(self.sampler, self.propose(features, samples), samples))
        logits, deltas = self._classify(features, [sampled.priors for sampled in examples])
        unannotated = [sample.get("unannotated", ()) for sample in samples]
        head_losses = list(map(self.roi_head.loss, logits, deltas, examples, unannotated))
        means = torch.cat([torch.stack(rpn_losses), torch.stack(head_losses)], 1).mean(0)
        return dict(zip(("loss_rpn_cls", "loss_rpn_bbox", "loss_cls", "loss_bbox"), means, strict=True))

    def propose(self, features: RegionEncoder, samples: SampleList) -> list[Tensor]:
        features.proposals = features.proposals or self._proposals(features, samples, self.train_cfg.rpn_proposal)
        return features.proposals

    def embed_regions(self, features: RegionEncoder, boxes: Sequence[Tensor]) -> Tensor:
        return self._encode(features, boxes).embedding

    def predict(self, features: RegionEncoder, samples: SampleList, score_thr: float) -> list[InstanceData]:
        proposals = self._proposals(features, samples, self.test_cfg.rpn)
        settings = {**self.test_cfg.rcnn, "score_thr": score_thr}
        logits, deltas = self._classify(features, proposals)
        shapes = [sample.img_shape for sample in samples]
        return list(map(partial(self.roi_head.predict, cfg=settings), logits, deltas, proposals, shapes))

    def _proposals(self, features: RegionEncoder, samples: SampleList, cfg: ConfigDict) -> list[Tensor]:
        outputs = self.rpn_head(features.maps)
        return [self.rpn_head.propose(own, sample, cfg) for own, sample in zip(outputs, samples, strict=True)]

    def _classify(self, features: RegionEncoder, boxes: Sequence[Tensor]) -> list[Sequence[Tensor]]:
        """Each image's logits, and each image's deltas."""
        return [part.split([len(own) for own in boxes]) for part in self.roi_head(self._encode(features, boxes))]

    def _encode(self, features: RegionEncoder, boxes: Sequence[Tensor]) -> Regions:
        with self.encoder_gradients():
            return features(bbox2roi(list(boxes)))
