"""The product as `configs/cddmsl_city_foggy.py` builds it, with the baseline's weights and methods."""

import tempfile
from pathlib import Path

import torch
from baseline import Baseline, Scene, Size
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.logging import MMLogger
from mmengine.optim import build_optim_wrapper
from mmengine.registry import init_default_scope
from mmengine.structures import InstanceData
from torch import Tensor

from cddmsl.common.device import choose_device
from cddmsl.experiment.settings import read_config

CONFIG = Path(__file__).parents[1] / "configs/cddmsl_city_foggy.py"


class Product:
    """`regions` lists how many regions each call of the box head had."""

    def __init__(self, size: Size, precision: str) -> None:
        MMLogger.get_instance("benchmark", log_level="ERROR")
        init_default_scope("mmdet")
        stock, device = Baseline(size), choose_device()
        with tempfile.TemporaryDirectory() as folder:
            stock.save_pretrained(Path(folder))
            settings = {
                "precision": precision,
                "pretrained": f"{folder}/encoder.pth",
                "class_embeddings": f"{folder}/classes.pth",
                "v2l": dict(checkpoint=f"{folder}/mapper.pth", width=size.mapper_width),
                "backbone": dict(depths=size.depths, width=size.width, embed_dim=size.embed_dim),
                "rpn_head.feat_channels": 16 * size.width,
                "train_cfg.rcnn.sampler.num": size.train_regions,
                "test_cfg.rpn.max_per_img": size.test_regions,
            }
            cfg = read_config(CONFIG, {f"model.{key}": value for key, value in settings.items()})
            self.model = model = MODELS.build(cfg.model).to(device)
            model.init_weights()
        rpn, head = model.detector.rpn_head, stock.rpn.head
        for own, theirs in (
            (rpn.rpn_conv, head.conv[0][0]),
            (rpn.rpn_cls, head.cls_logits),
            (rpn.rpn_reg, head.bbox_pred),
            (model.detector.roi_head.box, stock.box),
            (model.objectives.contrastive.projector, stock.projector),
        ):
            own.load_state_dict(theirs.state_dict())
        model.joint = True
        cfg.optim_wrapper.optimizer.lr = stock.optimiser.defaults["lr"]
        self.optimiser = build_optim_wrapper(model, cfg.optim_wrapper)
        if model.compute_type == torch.float16:
            self.optimiser.scale_losses(device)
        self.regions: list[int] = []
        model.detector.roi_head.register_forward_hook(lambda _, __, outputs: self.regions.append(len(outputs[0])))

    def train_step(self, scene: Scene) -> dict[str, Tensor]:
        losses = self.model.train().train_step(self.batch(scene, twins=True), self.optimiser)
        assert not self.optimiser.skipped, "the gradient is not finite"
        return losses

    @torch.no_grad()
    def predict(self, scene: Scene) -> tuple[Tensor, Tensor, Tensor]:
        found = self.model.eval().test_step(self.batch(scene, twins=False))[0].pred_instances
        return found.bboxes, found.scores, found.labels

    @staticmethod
    def batch(scene: Scene, twins: bool) -> dict:
        """As the loader gives it."""
        image, twin = scene.views.flip(1)
        sample = DetDataSample(metainfo={"img_shape": tuple(image.shape[1:]), "scale_factor": (1, 1), "seed": 0})
        sample.gt_instances = InstanceData(bboxes=scene.boxes, labels=scene.labels)
        sample.ignored_instances = InstanceData(bboxes=scene.boxes[:0])
        return {"inputs": [image], "data_samples": [sample]} | ({"twins": [twin]} if twins else {})
