"""CycleGAN generators, from this project's checkpoints and from files of the original PyTorch implementation."""

import re
from pathlib import Path

from torch import Tensor

from cddmsl.common.errors import InputError
from cddmsl.common.tensors import Tensors, open_weights
from cddmsl.stylize.networks import Generator


def load_generator(path: Path, reverse: bool = False) -> Generator:
    """The architecture follows from the tensors. `reverse` picks the generator into the labelled look."""
    stored = Tensors.of(path, open_weights(path))
    content = stored.content.items() if isinstance(stored.content, dict) else ()
    named = {str(name).removeprefix("module."): value for name, value in content if isinstance(value, Tensor)}
    prefix = "labelled.generator." if reverse else "unlabelled.generator."
    if not Tensors(path, named, prefix).names():
        prefix = ""
    first = named.get(f"{prefix}model.1.weight")
    if first is None or first.shape[1:] != (3, 7, 7):
        raise InputError(
            f"{path} holds no ResNet generator for RGB pictures. Give the generators.pth or iter_N.pth of a CycleGAN "
            "run, or a *_net_G*.pth of the original CycleGAN. U-Net generators are not read."
        )
    if reverse and not prefix:
        raise InputError(f"{path} holds one direction only. Drop --reverse and give the other file, *_net_G_B.pth.")

    batch_norm = f"{prefix}model.2.weight" in named
    # Old versions of torch saved statistics for instance norms, which never use them.
    unused = ("num_batches_tracked",) if batch_norm else ("num_batches_tracked", "running_mean", "running_var")
    named = {name: tensor for name, tensor in named.items() if not name.endswith(unused)}
    blocks = {found[1] for name in named if (found := re.match(rf"{prefix}model\.(\d+)\.conv_block\.", name))}
    # Dropout moves a block's second convolution from index 5 to 6.
    dropout = f"{prefix}model.10.conv_block.5.weight" not in named
    generator = Generator(len(first), len(blocks), dropout, batch_norm)
    counters = {prefix + name: count for name, count in generator.state_dict().items() if name.endswith(unused)}
    Tensors(path, named | counters, prefix).fill(generator)
    return generator.eval()
