"""The region proposal network."""

from typing import Any

from mmdet.models import RPNHead
from mmdet.registry import MODELS
from mmengine.model import normal_init
from torch import Tensor, nn

from cddmsl.models.precision import full_precision


@MODELS.register_module()
class C4RPNHead(RPNHead):
    """MMDetection's RPN with fp32 outputs: in 16 bits the scores tie and the boxes move by pixels."""

    def __init__(self, in_channels: int, **settings: Any) -> None:
        super().__init__(in_channels, **settings)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                normal_init(layer, std=0.01)

    def forward_single(self, x: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.rpn_conv(x).relu().float()
        with full_precision(x.device):
            return self.rpn_cls(hidden), self.rpn_reg(hidden)
