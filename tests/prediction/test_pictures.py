"""The Python API on paths, PIL images and arrays. The file decoder is the oracle."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

import layouts
import tiny
from cddmsl import InputError, Predictor
from cddmsl.datasets.images import decode
from cddmsl.prediction.pictures import to_bgr


def test_every_form_of_a_picture_gives_the_same_objects(predictor, pixels, tmp_path):
    layouts.write(file := tmp_path / "a.png", pixels)
    expected = predictor(pixels)
    assert expected
    assert predictor(pixels[..., ::-1]) != expected
    assert predictor(pixels[..., ::-1], rgb=True) == expected
    forms = [file, str(file), tmp_path, Image.open(file), pixels / 255, pixels.astype(np.uint16) * 257]
    assert [found for _, found in predictor.stream(forms)] == [expected] * len(forms)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "I;16"])
@pytest.mark.parametrize("orientation", [1, 2, 6])
def test_a_pil_image_equals_its_file(mode, orientation, pixels, tmp_path):
    image = Image.fromarray(pixels[..., 0].astype(np.uint16) * 250) if mode == "I;16" else Image.fromarray(pixels)
    flag = Image.Exif()
    flag[ExifTags.Base.Orientation] = orientation
    image.convert(mode).save(file := tmp_path / "a.png", exif=flag)
    for exif in (True, False):
        assert np.array_equal(to_bgr(Image.open(file), exif=exif), decode(file, exif))


def test_twelve_bit_colours_are_the_same_in_every_form(pixels, tmp_path):
    file = layouts.write(tmp_path / "a.png", deep := pixels.astype(np.uint16) * 16)
    for picture in (deep, deep.astype(np.int32), Image.open(file)):
        assert np.array_equal(to_bgr(picture), decode(file))


def test_a_type_that_is_not_read_fails_the_command_after_the_rest(predict, pixels, tmp_path, capsys):
    layouts.write(tmp_path / "in/a.jpg", pixels)
    layouts.write(tmp_path / "in/b.CR3", "raw")
    assert predict("in", "--out", "out") == 1
    assert "b.CR3" in capsys.readouterr().err
    assert (tmp_path / "out/a.jpg").exists()


def test_large_pictures_keep_their_place_in_a_stream(predictor, pixels, tmp_path, monkeypatch):
    monkeypatch.setattr("cddmsl.prediction.sources.LARGE_PIXELS", 64 * 64)
    files = [layouts.write(tmp_path / f"{n}.png", pixels if n % 2 else pixels[:64, :64]) for n in range(4)]
    assert [frame.path for frame, _ in predictor.stream(tmp_path)] == files


def test_grey_and_alpha_arrays(pixels):
    with_alpha = np.dstack([pixels, np.full_like(pixels[..., 0], 255)])
    assert np.array_equal(to_bgr(with_alpha), pixels)
    assert np.array_equal(to_bgr(with_alpha, rgb=True), pixels[..., ::-1])
    for grey in (pixels[..., 0], pixels[..., :1]):
        assert np.array_equal(to_bgr(grey), pixels[..., [0, 0, 0]])


@pytest.mark.parametrize(
    ("picture", "message"),
    [
        (np.zeros((3, 40, 50), np.uint8), "shape"),
        (np.zeros((0, 5, 3), np.uint8), "shape"),
        (np.zeros((5, 5, 3), complex), "complex"),
        (np.broadcast_to(np.uint8(0), (20_000, 20_000)), "pixels"),
        (None, "NoneType"),
        ("absent.jpg", "absent.jpg"),
        (Path(__file__).parent, "stream"),
    ],
)
def test_what_would_need_a_guess_is_refused(predictor, picture, message):
    with pytest.raises(InputError, match=message):
        predictor(picture)


def test_a_stream_reads_a_bounded_way_ahead_and_copies_a_reused_buffer(predictor):
    buffer, made = np.zeros((32, 32), np.uint8), []

    def camera():
        while True:
            buffer[:] = len(made)
            made.append(None)
            yield buffer

    stream = predictor.stream(camera())
    assert [next(stream)[0].pixels[0, 0, 0] for _ in range(5)] == [0, 1, 2, 3, 4]
    stream.close()
    assert len(made) <= 5 + 6


def test_a_stream_reports_bad_files_after_the_good_ones(predictor, pixels, tmp_path):
    layouts.write(tmp_path / "a.jpg", "text")
    layouts.write(tmp_path / "b.jpg", pixels)
    stream = predictor.stream([tmp_path / "absent", tmp_path])
    assert next(stream)[0].path.name == "b.jpg"
    with pytest.raises(InputError, match=r"(?s)a\.jpg.*absent"):
        next(stream)


@pytest.mark.parametrize(
    "arguments",
    [{}, {"checkpoint": "a.pth", "classes": ["cat"]}, {"classes": "cat"}, {"classes": []}, {"classes": ["a", "a"]}],
)
def test_a_predictor_needs_a_checkpoint_or_a_list_of_classes(arguments):
    with pytest.raises(InputError, match="classes"):
        Predictor(**arguments)


def test_the_manuals_examples(predictor, pixels, write_video, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(predictor.checkpoint, "detector.pth")
    for name in ("photo.jpg", "photos/a.jpg"):
        layouts.write(tmp_path / name, pixels)
    write_video(tmp_path / "clip.mp4")
    exec("\n".join(re.findall(r"```python\n(.*?)```", (tiny.ROOT / "docs/predict.md").read_text(), re.DOTALL)), {})
    assert "clip.mp4 5" in capsys.readouterr().out
    assert Image.open("drawn.jpg").size == (192, 128)
    assert (tmp_path / "prelabels/instances.json").exists()
