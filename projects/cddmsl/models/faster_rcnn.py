"""Faster R-CNN C4 on CLIP's ResNet."""

from collections.abc import Mapping, Sequence

import torch
from mmdet.models.task_modules import SamplingResult
from mmdet.registry import MODELS, TASK_UTILS
from mmdet.structures import DetDataSample, SampleList
from mmdet.structures.bbox import bbox2roi
from mmengine import ConfigDict
from mmengine.structures import InstanceData
from torch import Tensor

from cddmsl.models.backbone import CLIPResNet
from cddmsl.models.detector import Detector
from cddmsl.models.region_encoder import RegionEncoder, Regions
from cddmsl.weights import clip, text


@MODELS.register_module()
class CLIPFasterRCNN(Detector[RegionEncoder]):
    """The paper's detector.

    Args:
        prompts: The words for each class, in label order.
        pretrained: "openai", or a CLIP or RegionCLIP file.
        class_embeddings: A (classes, embed_dim) matrix file to use in place of embedding the prompts.
    """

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
        self.backbone: CLIPResNet = MODELS.build(backbone)
        rpn_cfg = {"train_cfg": self.train_cfg.get("rpn"), "test_cfg": self.test_cfg.rpn}
        self.rpn_head = MODELS.build({**rpn_head, **rpn_cfg, "in_channels": self.backbone.map_channels})
        self.roi_head = MODELS.build({**roi_head, "backbone": self.backbone, "classes": len(prompts)})
        if train_cfg:
            self.assigner = TASK_UTILS.build(self.train_cfg.rcnn.assigner)
            self.sampler = TASK_UTILS.build(self.train_cfg.rcnn.sampler)

    @property
    def encoder(self) -> CLIPResNet:
        return self.backbone

    def load_encoder(self) -> None:
        clip.load_image_tower(self.backbone, clip.read(self.pretrained).image)

    def load_class_embeddings(self) -> None:
        embeddings = self.roi_head.classifier.embeddings
        if self.class_embeddings:
            embeddings.copy_(text.read_matrix(self.class_embeddings, *embeddings.shape))
        else:
            embeddings.copy_(text.embed_names(self.prompts, clip.read(self.pretrained).text, embeddings.device))

    def features(self, images: Tensor) -> RegionEncoder:
        with self._encoder_gradients():
            return RegionEncoder(self.backbone, self.backbone(images)[0])

    def loss(self, features: RegionEncoder, samples: SampleList) -> tuple[dict[str, Tensor], list[Tensor]]:
        outputs = self.rpn_head((features.maps,))
        metas = [sample.metainfo for sample in samples]
        objects = [
            InstanceData(bboxes=s.gt_instances.bboxes, labels=torch.zeros_like(s.gt_instances.labels)) for s in samples
        ]
        rpn_losses = self.rpn_head.loss_by_feat(*outputs, objects, metas, [s.ignored_instances for s in samples])
        found = self.rpn_head.predict_by_feat(*outputs, batch_img_metas=metas, cfg=self.train_cfg.rpn_proposal)
        proposals = [instances.bboxes for instances in found]
        sampled = [self._sample(boxes, sample) for boxes, sample in zip(proposals, samples, strict=True)]
        losses = self.roi_head.loss(self._encode(features, [s.priors for s in sampled]), sampled)
        return {name: sum(levels) for name, levels in rpn_losses.items()} | losses, proposals

    def embed_regions(self, features: RegionEncoder, boxes: Sequence[Tensor]) -> Tensor:
        return self._encode(features, boxes).embedding

    def predict(self, features: RegionEncoder, samples: SampleList) -> list[InstanceData]:
        proposals = [found.bboxes for found in self.rpn_head.predict((features.maps,), samples)]
        grids, embeddings = (part.split([len(p) for p in proposals]) for part in self._encode(features, proposals))
        return [
            self.roi_head.predict(Regions(grid, embedding), boxes, sample.img_shape, **self.test_cfg.rcnn)
            for grid, embedding, boxes, sample in zip(grids, embeddings, proposals, samples, strict=True)
        ]

    def _sample(self, proposals: Tensor, sample: DetDataSample) -> SamplingResult:
        candidates = InstanceData(priors=proposals)
        matched = self.assigner.assign(candidates, sample.gt_instances, sample.ignored_instances)
        return self.sampler.sample(matched, candidates, sample.gt_instances)

    def _encode(self, features: RegionEncoder, boxes: Sequence[Tensor]) -> Regions:
        with self._encoder_gradients():
            return features(bbox2roi(list(boxes)))

    def _encoder_gradients(self) -> torch.set_grad_enabled:
        return torch.set_grad_enabled(torch.is_grad_enabled() and not self.encoder_frozen)
