"""Fonts for class names in any script. They come from Python packages, because servers often have none."""

import base64
import io
from functools import cache
from pathlib import Path

import matplotlib
import noto_cjk_sans_jp_regular
from fontTools.ttLib import TTFont

_FONTS = (
    str(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf")),  # Latin, Greek, Cyrillic, Arabic and Hebrew.
    str(noto_cjk_sans_jp_regular.FONT_PATH),  # Chinese, Japanese and Korean.
)


@cache
def _letters(font: str) -> frozenset[str]:
    with TTFont(font, lazy=True) as tables:
        return frozenset(map(chr, tables.getBestCmap()))


def font_for(letter: str) -> str | None:
    """The file of the first font that has this letter."""
    return next((font for font in _FONTS if letter in _letters(font)), None)


def font_faces(text: str) -> str:
    """CSS that embeds the font family `names`, with only those letters of `text` that Western fonts may lack."""
    from fontTools.subset import Options, Subsetter  # It is slow to import, and drawing does not need it.

    rules = []
    for font in _FONTS:
        if codes := sorted(ord(letter) for letter in set(text) if letter > "\xff" and font_for(letter) == font):
            subsetter, file = Subsetter(Options(drop_tables=[*Options().drop_tables, "FFTM"])), io.BytesIO()
            subsetter.populate(unicodes=codes)
            with TTFont(font, recalcTimestamp=False) as tables:
                subsetter.subset(tables)
                tables.save(file)
            source = f"url(data:font/otf;base64,{base64.b64encode(file.getvalue()).decode()})"
            covered = ",".join(f"U+{code:X}" for code in codes)
            rules.append(f"@font-face {{ font-family: names; src: {source}; unicode-range: {covered}; }}")
    return "\n".join(rules)
