"""The interface of a training signal."""

from collections.abc import Mapping

from torch import Tensor, nn

from cddmsl.models.views import Part, Views


class Objective(nn.Module):
    """A term of the joint stage's loss. It may own parameters, which are trained and saved with the model.

    Attributes:
        width: The width of a description. The wrapper passes it to the constructor.
        parts: What the objective needs described. All objectives' parts share one mapper call.
    """

    parts: tuple[Part, ...] = ()

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width

    def forward(self, views: Views, descriptions: Mapping[Part, Tensor]) -> dict[str, Tensor]:
        """Weighted losses, under names that start with `loss_`. Every process must return the same names."""
        raise NotImplementedError
