import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from cddmsl.datasets import images
from cddmsl.datasets.images import decode, image_size, list_images
from cddmsl.errors import InputError
from layouts import write

PIXELS = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_pixels_and_size_are_the_displayed_ones_unless_exif_is_off(tmp_path, suffix, orientation):
    path, tags = tmp_path / f"a{suffix}", Image.Exif()
    tags[274] = orientation
    Image.fromarray(PIXELS).save(path, exif=tags)
    with Image.open(path) as stored:
        for exif, expected in ((False, stored), (True, ImageOps.exif_transpose(stored))):
            np.testing.assert_allclose(decode(path, exif)[..., ::-1], np.array(expected), atol=2)
            assert image_size(path, exif) == expected.size


@pytest.mark.parametrize("mode, suffix", [("L", ".png"), ("P", ".png"), ("RGBA", ".png"), ("CMYK", ".jpg")])
def test_every_colour_mode_gives_three_bytes_a_pixel(tmp_path, mode, suffix):
    Image.new("RGB", (6, 4), (102, 102, 102)).convert(mode).save(tmp_path / f"a{suffix}")
    pixels = decode(tmp_path / f"a{suffix}")
    assert pixels.dtype == np.uint8
    np.testing.assert_allclose(pixels, np.full((4, 6, 3), 102), atol=2)


def test_sixteen_bits_are_scaled_not_clipped(tmp_path):
    path = write(tmp_path / "a.png", np.array([[0, 32768, 65535]], np.uint16))
    assert decode(path)[0, :, 0].tolist() == [0, 128, 255]


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp", ".webp"])
@pytest.mark.parametrize("kept", [0, 0.02, 0.7])
def test_a_truncated_file_is_refused_by_name(tmp_path, suffix, kept):
    path = write(tmp_path / f"cut{suffix}", PIXELS)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=f"cut{suffix}"):
        decode(path)


def test_an_oversized_image_is_refused_before_decoding(tmp_path, monkeypatch):
    path = write(tmp_path / "big.png", PIXELS)
    monkeypatch.setattr(images, "MAX_PIXELS", 599)
    monkeypatch.delattr(cv2, "imdecode")
    with pytest.raises(InputError, match=r"big\.png: has more than 599 pixels"):
        decode(path)


def test_listing_follows_links_once_and_skips_hidden_files(tmp_path, caplog):
    root = tmp_path / "root"
    for name in (
        "b.JPG",
        "sub/a.Png",
        "._b.JPG",
        ".cache/c.jpg",
        "__MACOSX/d.jpg",
        "notes.txt",
        "e.HEIC",
        "../x/f.jpg",
    ):
        write(root / name, "")
    (root / "linked").symlink_to(tmp_path / "x")
    (root / "sub/loop").symlink_to(root)
    assert list_images(root) == [root / "b.JPG", root / "linked/f.jpg", root / "sub/a.Png"]
    assert "e.HEIC" in caplog.text
