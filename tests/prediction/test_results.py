"""Detections as a list, and class names in drawings and on the terminal."""

import base64
import io
import json
import re
import tracemalloc

import numpy as np
import pytest
from fontTools.ttLib import TTFont
from PIL import Image

from cddmsl.cli.main import main
from cddmsl.prediction.drawing import draw, draw_on
from cddmsl.prediction.fonts import font_faces, font_for
from cddmsl.prediction.results import Detections

ROWS = [([0, 1, 2, 3], 0.75, "car"), ([4, 5, 6, 7], 0.5, "bus"), ([8, 9, 10, 11], 0.25, "car")]
NAMES = ["汽车", "自行", "くるま", "ねずみ", "자동차", "고양이", "кішка", "їжаки", "żółć", "šťáv", "قطة", "כלב"]


def test_detections_are_a_list_with_arrays():
    found = Detections(*zip(*ROWS, strict=True))
    assert (len(found), list(found), found[-1].label, found[np.int64(1)].score) == (3, ROWS, "car", 0.5)
    assert list(found[1:]) == list(found[found.scores < 0.6]) == ROWS[1:]
    assert list(found[found.labels == "car"]) == list(found[[0, 2]]) == ROWS[::2]
    assert json.loads(json.dumps(found[0])) == list(ROWS[0])
    for none in (found[found.scores > 1], found[[]], Detections([], [], [])):
        assert not none
        assert (none.boxes.shape, (none.labels == "car").shape, none[none.scores > 0.5]) == ((0, 4), (0,), [])


def drawn(name):
    return draw(np.zeros((60, 1000, 3), np.uint8), Detections([[5, 30, 50, 50]], [0.5], [name]), [name]).tobytes()


def test_names_in_any_script_are_drawn_with_their_own_letters():
    assert all(map(font_for, "".join(NAMES)))
    names = [*NAMES, "แมว", "หมา", "a\x1b", "a\n", "a\udce9"]
    assert len(set(map(drawn, names))) == len(names)  # Crossed boxes would all look alike.
    assert drawn("Ba\u0308r") == drawn("Bär")


def test_the_page_gets_only_the_letters_that_it_needs():
    css = font_faces("<b>汽车 кіт Bär</b>")
    fonts = [TTFont(io.BytesIO(base64.b64decode(data))) for data in re.findall(r"base64,(.*?)\)", css)]
    assert {chr(code) for font in fonts for code in font.getBestCmap()} == set("汽车кіт")
    assert len(css) < 50_000
    assert not font_faces("Bär")


def test_drawing_copies_no_picture():
    image = np.zeros((3000, 3000, 3), np.uint8)
    found = Detections([[-5, -5, 3100, 3100], [2990, 2990, 3000, 3000]], [0.5, 0.4], ["car", "car"])
    font_for("a")
    tracemalloc.start()
    try:
        draw_on(image, found, ["car"])
        assert tracemalloc.get_traced_memory()[1] < image.nbytes / 10
    finally:
        tracemalloc.stop()
    assert image[2995, 2999].any()


@pytest.mark.parametrize("words", ["check {}", "check {}/absent", "predict a.pth {}/absent --out out"])
def test_terminal_codes_are_spelled_out(words, tmp_path, capsys):
    (folder := tmp_path / "set\x1b]0;title\x07\x9b").mkdir()
    for name in ("images", "labels"):
        (folder / name).mkdir()
    Image.new("RGB", (32, 32)).save(folder / "images/a.png")
    (folder / "labels/a.txt").write_text("0 0.5 0.5 0.5 0.5")
    (folder / "data.yaml").write_text('train: images\nnames: ["\\e[31mred\\rblue"]')
    main([word.format(folder) for word in words.split()])
    printed = "".join(capsys.readouterr())
    assert r"\x1b" in printed
    assert not re.search("[\x1b\x07\x9b\r]", printed)
