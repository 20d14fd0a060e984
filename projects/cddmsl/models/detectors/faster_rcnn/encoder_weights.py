"""Pretrained encoders: OpenAI's CLIP, RegionCLIP, and the ImageNet ResNet of the F-RCNN baseline."""

from pathlib import Path
from typing import NamedTuple

from huggingface_hub import hf_hub_download
from torch import nn

from cddmsl.common.errors import InputError
from cddmsl.common.hub import cache_first
from cddmsl.common.paths import data_path
from cddmsl.common.tensors import Tensors, listed, open_weights

ON_THE_HUB = {
    "openai": ("timm/resnet50_clip.openai", "open_clip_model.safetensors"),
    "imagenet": ("timm/resnet50.tv_in1k", "model.safetensors"),
}
_NORM_PARTS = ("weight", "bias", "running_mean", "running_var")
_NORM_EPS = 1e-5


class Towers(NamedTuple):
    image: Tensors
    text: Tensors


def read(pretrained: str) -> Towers:
    """`pretrained` is a name in `ON_THE_HUB`, or a file in open_clip's, RegionCLIP's or torchvision's layout."""
    path = _download(*ON_THE_HUB[pretrained]) if pretrained in ON_THE_HUB else data_path(pretrained)
    tensors = Tensors.of(path, open_weights(path))
    if tensors.under("visual.").names():
        return Towers(tensors.under("visual."), tensors)
    if "conv1.weight" in tensors.content:
        return Towers(tensors, tensors)
    # The exact prefix matters: `teacher_backbone.` has the same shapes and would load as well.
    return Towers(tensors.under("backbone."), tensors.under("lang_encoder."))


def _download(repository: str, file: str) -> Path:
    try:
        return Path(cache_first(hf_hub_download, repository, file))
    except OSError as error:
        raise InputError(
            f"The encoder could not be downloaded ({type(error).__name__}). Connect to the internet, or get {file} "
            f"from https://huggingface.co/{repository} and set model.pretrained to its path."
        ) from error


def load_image_tower(backbone: nn.Module, published: Tensors) -> None:
    """Fill a `C4ResNet` from tensors under the published names. Each norm becomes a scale and a shift."""
    own = backbone.state_dict()
    convs = {name: _published_names(name) for name in (k.removesuffix(".scale") for k in own if k.endswith(".scale"))}
    pool = [name for name in own if name.startswith("attnpool.")]
    needed = pool + [f"{conv}.weight" for conv, _ in convs.values()]
    needed += [f"{norm}.{part}" for _, norm in convs.values() for part in _NORM_PARTS]
    published.require(needed)
    unused = set(published.names()) - {*needed, "attnpool.k_proj.bias", "fc.weight", "fc.bias"}
    if extra := sorted(name for name in unused if not name.endswith("num_batches_tracked")):
        raise InputError(f"{published.file} is for another ResNet: it has {listed(extra)}. Set model.backbone to fit.")
    state = {name: published[name] for name in pool}
    for name, (conv, norm) in convs.items():
        gain, bias, mean, variance = (published[f"{norm}.{part}"] for part in _NORM_PARTS)
        scale = gain * (variance + _NORM_EPS).rsqrt()
        state[f"{name}.weight"] = published[f"{conv}.weight"]
        state[f"{name}.scale"], state[f"{name}.shift"] = scale, bias - mean * scale
    published.fill(backbone, state)


def _published_names(name: str) -> tuple[str, str]:
    if name.endswith("shortcut"):
        return name.replace("shortcut", "downsample.0"), name.replace("shortcut", "downsample.1")
    return name, name.replace("conv", "bn")
