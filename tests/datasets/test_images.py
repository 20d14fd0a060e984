from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from cddmsl.common.errors import InputError
from cddmsl.datasets import images
from cddmsl.datasets.images import decode, image_size, is_portable, list_images
from layouts import write

PIXELS = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".avif"])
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


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp", ".webp", ".tif", ".avif", ".gif"])
@pytest.mark.parametrize("kept", [0, 0.02, 0.7])
@pytest.mark.parametrize("large", [0, images.LARGE_PIXELS])
@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_a_truncated_file_is_refused_by_name(tmp_path, monkeypatch, suffix, kept, large):
    monkeypatch.setattr(images, "LARGE_PIXELS", large)
    Image.fromarray(PIXELS).save(path := tmp_path / f"cut{suffix}")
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
        "e.NEF",
        "../x/f.jpg",
    ):
        write(root / name, "")
    (root / "linked").symlink_to(tmp_path / "x")
    (root / "sub/loop").symlink_to(root)
    assert list_images(root) == [root / "b.JPG", root / "linked/f.jpg", root / "sub/a.Png"]
    assert "e.NEF" in caplog.text


@pytest.mark.parametrize(
    "mode, suffix",
    [(mode, ".jpg") for mode in ("L", "RGB", "CMYK")]
    + [(mode, suffix) for mode in ("1", "L", "LA", "P", "RGB", "RGBA") for suffix in (".png", ".tif")]
    + [("P", ".bmp"), ("RGBA", ".bmp"), ("RGB", ".webp"), ("CMYK", ".tif"), ("RGB", ".ppm"), ("RGB", ".jp2")],
)
def test_opaque_eight_bit_files_give_opencvs_pixels(tmp_path, mode, suffix):
    Image.fromarray(PIXELS).convert(mode).save(path := tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(decode(path), cv2.imread(str(path)))


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "I;16"])
@pytest.mark.parametrize("orientation", [3, 6])
def test_a_tiff_is_always_turned(tmp_path, mode, orientation):
    grey = PIXELS[..., 0]
    image = Image.fromarray(grey.astype(np.uint16) * 257) if mode == "I;16" else Image.fromarray(grey).convert(mode)
    image.save(path := tmp_path / "a.tif", tiffinfo={274: orientation})
    expected = np.rot90(grey, {3: 2, 6: -1}[orientation])
    np.testing.assert_array_equal(decode(path, exif=False)[..., 0], expected)
    assert image_size(path) == expected.shape[::-1]


def test_a_phones_heic_is_read_upright(tmp_path):
    """The file stores 64 x 32 pixels, red on the left and blue on the right, and asks for a clockwise turn."""
    content = (Path(__file__).parents[1] / "fixtures/turned.heic").read_bytes()
    for name in ("IMG_1.HEIC", "misnamed.jpg"):
        (path := tmp_path / name).write_bytes(content)
        assert image_size(path) == (32, 64)
        np.testing.assert_allclose(decode(path)[[8, 56], 16], [(0, 0, 255), (255, 0, 0)], atol=8)
        assert not is_portable(path)
    assert len(list_images(tmp_path)) == 2
    path.write_bytes(content[:-20])
    with pytest.raises(InputError, match="misnamed"):
        decode(path)


def test_only_plain_files_are_portable(tmp_path):
    files = {"a.jpg": PIXELS, "a.tif": PIXELS, "deep.png": PIXELS.astype(np.uint16), "clear.png": PIXELS[..., [0] * 4]}
    assert [is_portable(write(tmp_path / name, pixels)) for name, pixels in files.items()] == [True, True, False, False]


def test_a_raw_file_does_not_pass_for_its_preview(tmp_path):
    Image.fromarray(PIXELS).save(path := tmp_path / "a.DNG", "TIFF")
    with pytest.raises(InputError, match="convert"):
        decode(path)
