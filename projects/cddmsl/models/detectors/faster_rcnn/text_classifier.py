"""Classification by similarity to the class names, and its loss."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cddmsl.common.precision import full_precision

UNUSED = -1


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


def focal_loss(logits: Tensor, labels: Tensor, gamma: float, background_weight: float) -> Tensor:
    """Mean of cross-entropy times `(1 - p_true) ** gamma`. `logits` is (R, classes + 1), background last.

    Rows with the label `UNUSED` do not count.
    """
    entropy = F.cross_entropy(logits.float(), labels, ignore_index=UNUSED, reduction="none")
    # The power has an infinite slope at zero, which confident rows reach.
    doubt = (-torch.expm1(-entropy)).clamp(min=1e-12)
    weights = torch.where(labels == logits.shape[1] - 1, background_weight, 1.0)
    return (entropy * doubt**gamma * weights).sum() / (labels != UNUSED).sum().clamp(min=1)
