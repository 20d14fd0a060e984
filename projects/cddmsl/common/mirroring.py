"""Whether pictures may be mirrored, which turns a left arrow into a right one."""

import re
import unicodedata
from collections.abc import Iterable

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_]+")
# English, German, French, Spanish, Portuguese, Italian, Dutch and Russian, then Chinese, Japanese and Korean.
_SIDE = re.compile(
    r"(turn|keep|go|arrow|top|bottom|upper|lower)?(left|right)(wards?|turn|arrow|hand|foot|eye|ear|side)?"
    r"|(counter|anti)?clockwise|links|rechts|(link|recht)e[mnrs]?|gauche|droite|izquierd[ao]|derech[ao]"
    r"|esquerd[ao]|direit[ao]|sinistr[ao]|destr[ao]|(на|в)?(лев|прав)(о|ый|ая|ое)|.*(左|右|좌회전|우회전|왼|오른).*"  # noqa: RUF001
)


def sided_names(names: Iterable[str]) -> list[str]:
    """The class names that speak of left or right, such as `turn_left`, `RightHand` and `links abbiegen`."""
    words = {name: _WORD.findall(unicodedata.normalize("NFKC", name)) for name in names}
    return [name for name in words if any(_SIDE.fullmatch(word.lower()) for word in words[name])]


def may_mirror(classes: Iterable[str], setting: bool | None) -> bool:
    """`setting` is `model.mirror`."""
    return not sided_names(classes) if setting is None else setting
