"""Pretrained encoders: OpenAI's CLIP, RegionCLIP, and the ImageNet ResNet of the F-RCNN baseline."""

from pathlib import Path

from huggingface_hub import hf_hub_download
from torch import nn

from cddmsl.common import hub
from cddmsl.common.errors import InputError
from cddmsl.common.paths import data_path
from cddmsl.common.tensors import Tensors, listed, open_weights

ON_THE_HUB = {
    "openai": ("timm/resnet50_clip.openai", "open_clip_model.safetensors"),
    "imagenet": ("timm/resnet50.tv_in1k", "model.safetensors"),
}
_NORM_PARTS = ("weight", "bias", "running_mean", "running_var")
_NORM_EPS = 1e-5


def read(pretrained: str) -> tuple[Tensors, Tensors]:
    """The image and text towers of a name in `ON_THE_HUB`, or of a file of open_clip, RegionCLIP or torchvision."""
    path = data_path(pretrained)
    if pretrained in ON_THE_HUB:
        repository, file = ON_THE_HUB[pretrained]
        advice = f"Or get {file} from https://huggingface.co/{repository} and set model.pretrained to its path."
        path = Path(hub.load(hf_hub_download, repository, advice, filename=file))
    tensors = Tensors.of(path, open_weights(path))
    if tensors.under("visual.").names():
        return tensors.under("visual."), tensors
    if "conv1.weight" in tensors.content:
        return tensors, tensors
    # The exact prefix matters: `teacher_backbone.` has the same shapes and would load as well.
    return tensors.under("backbone."), tensors.under("lang_encoder.")


def load_image_tower(backbone: nn.Module, published: Tensors) -> None:
    """Fill a `C4ResNet` from tensors under the published names. Each norm becomes a scale and a shift."""
    state = {name: published[name] for name in backbone.state_dict() if name.startswith("attnpool.")}
    expected = {*state, "attnpool.k_proj.bias", "fc.weight", "fc.bias"}
    for name in (key.removesuffix(".scale") for key in backbone.state_dict() if key.endswith(".scale")):
        conv = name.replace("shortcut", "downsample.0")
        norm = name.replace("shortcut", "downsample.1").replace("conv", "bn")
        keys = [f"{conv}.weight", *(f"{norm}.{part}" for part in _NORM_PARTS)]
        weight, gain, bias, mean, variance = (published[key] for key in keys)
        scale = gain * (variance + _NORM_EPS).rsqrt()
        state |= {f"{name}.weight": weight, f"{name}.scale": scale, f"{name}.shift": bias - mean * scale}
        expected |= {*keys, f"{norm}.num_batches_tracked"}
    if extra := sorted(set(published.names()) - expected):
        raise InputError(f"{published.file} is for another ResNet: it has {listed(extra)}. Set model.backbone to fit.")
    published.fill(backbone, state)
