"""Classification by similarity to class embeddings, which come from CLIP's text tower or from a matrix file."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cddmsl.common.errors import InputError
from cddmsl.common.paths import data_path
from cddmsl.common.precision import full_precision
from cddmsl.common.tensors import Tensors, open_weights

_HEAD_WIDTH = 64
_PROMPTS_PER_PASS = 128


class TextClassifier(nn.Module):
    """Cosine to frozen text embeddings, over a temperature. The embeddings are stored with the weights."""

    embeddings: Tensor

    def __init__(self, classes: int, embed_dim: int, temperature: float) -> None:
        super().__init__()
        self.temperature = temperature
        self.register_buffer("embeddings", torch.zeros(classes, embed_dim))

    def forward(self, embedding: Tensor) -> Tensor:
        """(R, embed_dim) -> (R, classes) fp32 logits."""
        with full_precision(embedding.device):
            return F.normalize(embedding.float()) @ F.normalize(self.embeddings).T / self.temperature


@torch.no_grad()
def embed_names(names: Sequence[str], published: Tensors, device: torch.device) -> Tensor:
    """(names, embed_dim): the mean text feature over CLIP's 80 prompt templates, not of unit length."""
    import open_clip  # Slow to import, and prediction does without it.

    width, embed_dim = published["text_projection"].shape
    tower = open_clip.transformer.TextTransformer(
        width=width,
        heads=width // _HEAD_WIDTH,
        layers=published.count("transformer.resblocks."),
        output_dim=embed_dim,
        act_layer=open_clip.transformer.QuickGELU,
    )
    published.fill(tower, {name: published[name] for name in tower.state_dict()})
    tower.to(device).eval()

    tokens = open_clip.tokenize([template(name) for name in names for template in open_clip.OPENAI_IMAGENET_TEMPLATES])
    # Attention is causal, so the padding after the end token (the highest id) can be cut off.
    lengths = tokens.argmax(1) + 1
    features = torch.empty(len(tokens), embed_dim)
    for rows in lengths.argsort(stable=True).split(_PROMPTS_PER_PASS):
        features[rows] = tower(tokens[rows, : lengths[rows].max()].to(device)).cpu()
    return features.view(len(names), -1, embed_dim).mean(1)


def read_matrix(file: str, classes: int, embed_dim: int) -> Tensor:
    """RegionCLIP's concept embeddings: one bare matrix, whose rows are in the order of the classes."""
    path = data_path(file)
    matrix = open_weights(path)
    found = tuple(torch.atleast_2d(matrix).shape) if isinstance(matrix, Tensor) else f"a {type(matrix).__name__}"
    if found != (classes, embed_dim):
        raise InputError(
            f"{path} holds {found}, but {classes} classes on this backbone need {(classes, embed_dim)}. "
            "Remove model.class_embeddings to compute them from the class names."
        )
    return torch.atleast_2d(matrix).float()
