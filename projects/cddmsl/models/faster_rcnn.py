"""Faster R-CNN C4."""

from collections.abc import Mapping, Sequence

import torch
from mmdet.models.task_modules import SamplingResult
from mmdet.registry import MODELS, TASK_UTILS
from mmdet.structures import DetDataSample, SampleList
from mmdet.structures.bbox import bbox2roi
from mmengine import ConfigDict
from mmengine.structures import InstanceData
from torch import Tensor

from cddmsl.models.backbone import C4ResNet
from cddmsl.models.detector import Detector
from cddmsl.models.region_encoder import RegionEncoder, Regions
from cddmsl.weights import encoders, text

RPNOutputs = tuple[list[Tensor], list[Tensor]]


@MODELS.register_module()
class FasterRCNNC4(Detector[RegionEncoder]):
    """The paper's detector.

    Args:
        prompts: The words for each class, in label order.
        pretrained: "openai", "imagenet", or a file of CLIP, RegionCLIP or torchvision's ResNet.
        class_embeddings: A (classes, embed_dim) matrix file to use in place of embedding the prompts.
    """

    classification_losses = ("loss_rpn_cls", "loss_cls")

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
        rpn_cfg = {"train_cfg": self.train_cfg.get("rpn"), "test_cfg": self.test_cfg.rpn}
        self.rpn_head = MODELS.build({**rpn_head, **rpn_cfg, "in_channels": self.map_channels})
        self.roi_head = MODELS.build({**roi_head, "backbone": self.backbone, "classes": len(prompts)})
        if train_cfg:
            self.assigner = TASK_UTILS.build(self.train_cfg.rcnn.assigner)
            self.sampler = TASK_UTILS.build(self.train_cfg.rcnn.sampler)

    @classmethod
    def missing_weights(cls, pretrained: str) -> bool:
        return pretrained not in encoders.ON_THE_HUB and super().missing_weights(pretrained)

    def memory_advice(self) -> str:
        if not self.backbone.with_cp:
            return "Add `--cfg-options model.backbone.with_cp=True`; the results stay the same."
        return "Lower model.train_cfg.rcnn.sampler.num or the image size, which changes the recipe."

    @property
    def encoder(self) -> C4ResNet:
        return self.backbone

    def load_encoder(self) -> None:
        encoders.load_image_tower(self.backbone, encoders.read(self.pretrained).image)

    def load_class_embeddings(self) -> None:
        if (embeddings := getattr(self.roi_head.classifier, "embeddings", None)) is None:
            return
        if self.class_embeddings:
            embeddings.copy_(text.read_matrix(self.class_embeddings, *embeddings.shape))
        else:
            embeddings.copy_(text.embed_names(self.prompts, encoders.read(self.pretrained).text, embeddings.device))

    def features(self, images: Tensor) -> RegionEncoder:
        with self.encoder_gradients():
            return RegionEncoder(self.backbone, self.backbone(images)[0])

    def feature_map(self, features: RegionEncoder) -> Tensor:
        return features.maps

    def loss(self, features: RegionEncoder, samples: SampleList) -> tuple[dict[str, Tensor], list[Tensor]]:
        scores, deltas = outputs = self.rpn_head((features.maps,))
        proposals = self._proposals(outputs, samples)
        rpn_losses, sampled = [], []
        for index, sample in enumerate(samples):
            torch.default_generator.manual_seed(sample.seed)  # MMDetection's samplers draw from it.
            rpn_losses.append(self._rpn_loss(([scores[0][index, None]], [deltas[0][index, None]]), sample))
            sampled.append(self._sample(proposals[index], sample))
        losses = {name: torch.stack([own[name][0] for own in rpn_losses]).mean() for name in rpn_losses[0]}
        return losses | self.roi_head.loss(self._encode(features, [s.priors for s in sampled]), sampled), proposals

    def propose(self, features: RegionEncoder, samples: SampleList) -> list[Tensor]:
        with torch.no_grad():
            return self._proposals(self.rpn_head((features.maps,)), samples)

    def embed_regions(self, features: RegionEncoder, boxes: Sequence[Tensor]) -> Tensor:
        return self._encode(features, boxes).embedding

    def predict(self, features: RegionEncoder, samples: SampleList) -> list[InstanceData]:
        proposals = [found.bboxes for found in self.rpn_head.predict((features.maps,), samples)]
        grids, embeddings = (part.split([len(p) for p in proposals]) for part in self._encode(features, proposals))
        settings = {**self.test_cfg.rcnn, "score_thr": self.score_thr}
        return [
            self.roi_head.predict(Regions(grid, embedding), boxes, sample.img_shape, **settings)
            for grid, embedding, boxes, sample in zip(grids, embeddings, proposals, samples, strict=True)
        ]

    def _rpn_loss(self, outputs: RPNOutputs, sample: DetDataSample) -> dict[str, list[Tensor]]:
        objects = InstanceData(bboxes=sample.gt_instances.bboxes, labels=torch.zeros_like(sample.gt_instances.labels))
        return self.rpn_head.loss_by_feat(*outputs, [objects], [sample.metainfo], [sample.ignored_instances])

    def _proposals(self, outputs: RPNOutputs, samples: SampleList) -> list[Tensor]:
        metas = [sample.metainfo for sample in samples]
        found = self.rpn_head.predict_by_feat(*outputs, batch_img_metas=metas, cfg=self.train_cfg.rpn_proposal)
        return [instances.bboxes for instances in found]

    def _sample(self, proposals: Tensor, sample: DetDataSample) -> SamplingResult:
        candidates = InstanceData(priors=proposals)
        matched = self.assigner.assign(candidates, sample.gt_instances, sample.ignored_instances)
        return self.sampler.sample(matched, candidates, sample.gt_instances)

    def _encode(self, features: RegionEncoder, boxes: Sequence[Tensor]) -> Regions:
        with self.encoder_gradients():
            return features(bbox2roi(list(boxes)))
