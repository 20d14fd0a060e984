"""The optimiser step and the learning-rate schedule."""

from typing import Any

import torch
from mmdet.registry import OPTIM_WRAPPERS, PARAM_SCHEDULERS
from mmengine.optim import OptimWrapper
from mmengine.optim.scheduler import _ParamScheduler
from torch import Tensor

from cddmsl.common.errors import InputError


@OPTIM_WRAPPERS.register_module()
class GuardedOptimWrapper(OptimWrapper):
    """Skips a step whose gradient is not finite, and scales the loss in fp16.

    SGD runs fused. With a fused optimiser the device itself skips the step, and the host does not wait for it.
    `AmpOptimWrapper` is no substitute: it refuses a CPU, and without loss scaling it steps on a NaN gradient.

    Args:
        clip_each: The largest norm of each tensor's gradient, as in Detectron2. `clip_grad` clips their joint norm.
    """

    def __init__(self, optimizer: torch.optim.Optimizer, clip_each: float | None = None, **settings: Any) -> None:
        super().__init__(optimizer, **settings)
        if self._accumulative_counts != 1:
            raise InputError("Remove accumulative_counts: it would change the stages' lengths and the negatives.")
        self.clip_each, self._skipped = clip_each, torch.tensor(0)
        self.scaler = torch.amp.GradScaler(enabled=False)
        if isinstance(optimizer, torch.optim.SGD):
            for group in optimizer.param_groups:
                group.update(fused=True, foreach=False)
                # Fused SGD cannot start a parameter's momentum later than the others', as after burn-in.
                for parameter in (p for p in group["params"] if p.requires_grad and group["momentum"]):
                    optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)

    @property
    def skipped(self) -> int:
        """The number of steps in a row, up to now, that were skipped. Reading it waits for the device."""
        return int(self._skipped)

    def scale_losses(self, device: torch.device) -> None:
        self.scaler = torch.amp.GradScaler(device.type, init_scale=1024.0)

    def backward(self, loss: Tensor, **kwargs: Any) -> None:
        super().backward(self.scaler.scale(loss), **kwargs)

    def step(self, **kwargs: Any) -> None:
        self.scaler.unscale_(self.optimizer)
        gradients = [p.grad for group in self.optimizer.param_groups for p in group["params"] if p.grad is not None]
        norms = torch.stack(torch._foreach_norm(gradients))
        broken = ~norms.isfinite().all()
        if self.clip_each:
            torch._foreach_mul_(gradients, (self.clip_each / (norms + 1e-6)).clamp(max=1).unbind())
        fused = all(group.get("fused") for group in self.optimizer.param_groups)
        if fused:
            self.optimizer.found_inf = broken.float()  # As `GradScaler` tells it.
        if fused or not broken:
            super().step(**kwargs)
        self._skipped = (self._skipped + 1) * broken
        self.scaler.update()

    def state_dict(self) -> dict:
        return super().state_dict() | {"scaler": self.scaler.state_dict()}

    def load_state_dict(self, state_dict: dict) -> None:
        if scaler := state_dict.pop("scaler"):
            self.scaler.load_state_dict(scaler)
        super().load_state_dict(state_dict)


@PARAM_SCHEDULERS.register_module()
class LinearDecayLR(_ParamScheduler):
    """A linear warm-up, and a linear fall to zero at the run's end, however long the run is.

    Args:
        hold: The share of the run before the fall begins.
    """

    def __init__(
        self, optimizer: OptimWrapper, end: int, warmup_iters: int = 0, hold: float = 0.0, by_epoch: bool = False
    ) -> None:
        self.warmup_iters, self.hold = warmup_iters, hold
        super().__init__(optimizer, "lr", end=end, by_epoch=by_epoch)

    def _get_value(self) -> list[float]:
        warm = min(1.0, (self.last_step + 1) / max(self.warmup_iters, 1))
        left = min(1.0, (self.end - self.last_step) / max(self.end * (1 - self.hold), 1))
        return [base * warm * left for base in self.base_values]
