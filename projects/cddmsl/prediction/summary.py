"""What a job has done."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from cddmsl.common.printing import printable

_CLASSES_SHOWN = 8


def _counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"


@dataclass
class Summary:
    labels: Path  # The label file.
    drawn: Path | None  # The folder of drawn copies.
    images: int = 0
    frames: int = 0
    objects: Counter[str] = field(default_factory=Counter)  # By class.
    seconds: float = 0.0
    corrected: int = 0  # Pictures that kept the labels which the user gave them.

    def __str__(self) -> str:
        if not (pictures := self.images + self.frames):
            return "No picture was done, and nothing was written."
        kinds = ((self.images, "image"), (self.frames, "video frame"))
        done = " and ".join(_counted(number, kind) for number, kind in kinds if number)
        found = ", ".join(f"{number:,} {printable(name)}" for name, number in self.objects.most_common(_CLASSES_SHOWN))
        others = ", ..." * (len(self.objects) > _CLASSES_SHOWN)
        lines = [
            f"{done} in {self.seconds:.1f} s ({1000 * self.seconds / pictures:,.0f} ms each).",
            f"{_counted(self.objects.total(), 'object')}: {found}{others}."
            if found
            else "No object was found. A lower --score-thr keeps less certain ones.",
            f"Labels: {self.labels}",
        ]
        if self.corrected:
            lines.insert(2, f"Your corrections to {_counted(self.corrected, 'picture')} were kept.")
        return "\n".join([*lines, f"Drawn: {self.drawn}"] if self.drawn else lines)
