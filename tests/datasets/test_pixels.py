"""Deep and transparent pictures. The oracles are the 8-bit scene behind the values, and Pillow's compositing."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image

from cddmsl.datasets.images import decode, image_size
from cddmsl.datasets.pixels import as_bgr

_NOISE = np.random.default_rng(0).uniform(-60, 315, (6, 8, 3))
SCENE = cv2.resize(_NOISE, (160, 120)).clip(0, 255)  # Smooth, from black to white.
SENSORS = {
    "10 bits.png": (np.uint16, 0, 1023),
    "12 bits.png": (np.uint16, 0, 4095),
    "15 bits.png": (np.uint16, 0, 32767),
    "14-bit thermal.tif": (np.uint16, 7000, 8020),
    "centikelvin.png": (np.uint16, 27300, 31000),
    "signed.tif": (np.int16, -2000, 3000),
    "counts.tif": (np.int32, 100_000, 900_000),
    "celsius.tif": (np.float32, -5, 25),
    "reflectance.tif": (np.float32, 0.02, 0.3),
    "kelvin.tif": (np.float64, 273, 310),
}


def distance(pixels, scene):
    return np.abs(pixels - np.atleast_3d(scene)).mean()


@pytest.mark.parametrize("name", SENSORS)
@pytest.mark.parametrize("scene", [SCENE, SCENE[..., 0]], ids=["colour", "grey"])
def test_a_sensors_values_show_the_scene(tmp_path, name, scene):
    dtype, black, white = SENSORS[name]
    values = (black + scene / 255 * (white - black)).astype(dtype)
    cv2.imwrite(str(path := tmp_path / name), values, [cv2.IMWRITE_TIFF_COMPRESSION, 1] if "tif" in name else [])
    assert distance(decode(path), scene) < 2
    assert image_size(path) == (160, 120)
    np.testing.assert_array_equal(as_bgr(values), decode(path))


@pytest.mark.parametrize("dtype, faults", [(np.uint16, (0, 65535)), (np.float32, (np.nan, np.inf, -9999))])
def test_faulty_pixels_and_missing_areas_do_not_change_the_rest(dtype, faults):
    rng, values = np.random.default_rng(1), (7000 + 4 * SCENE[..., 0]).astype(dtype)
    values[:10] = faults[-1]
    faulty = rng.random(values.shape)
    values[faulty < 0.02] = rng.choice(faults, (faulty < 0.02).sum())
    values[faulty > 0.998] = rng.integers(20_000, 60_000, (faulty > 0.998).sum())
    sound = (values >= 7000) & (values < 9000)
    assert np.abs(as_bgr(values)[..., 0] - SCENE[..., 0])[sound].mean() < 2


def test_a_photo_that_uses_its_sixteen_bits_is_only_scaled():
    day = (4000 + SCENE * 200).astype(np.uint16)
    night = (SCENE * 30).astype(np.uint16)
    night[50:55, 50:55] = np.arange(60_000, 60_075).reshape(5, 5, 3)  # A lamp.
    for photo in (day, night):
        np.testing.assert_array_equal(as_bgr(photo), photo >> 8)


def test_a_deep_tiff_whose_zero_is_white_is_no_negative(tmp_path):
    Image.fromarray((65535 - SCENE[..., 0] * 257).astype(np.uint16)).save(path := tmp_path / "a.tif", tiffinfo={262: 0})
    assert distance(decode(path), SCENE[..., 0]) < 1


def test_widened_bytes_come_back_exactly():
    bright, dark = SCENE.astype(np.uint8), (SCENE / 5).astype(np.uint8)
    for wide in (dark / 255, (dark / 255).astype(np.float32), dark.astype(np.uint16) * 257):
        np.testing.assert_array_equal(as_bgr(wide), dark)
    for dtype in (np.float32, np.int64):
        np.testing.assert_array_equal(as_bgr(bright.astype(dtype)), bright)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    arrays.arrays(
        st.sampled_from(["?", "i1", "u2", ">u2", "i2", "i8", "u8", "f2", "f4", "f8"]),
        st.tuples(st.integers(1, 9), st.integers(1, 9), st.integers(1, 4)),
    )
)
def test_any_array_gives_bytes_in_the_order_of_its_values(values):
    before = values.tobytes()
    pixels = as_bgr(values)
    assert (pixels.shape, pixels.dtype, values.tobytes()) == ((*values.shape[:2], 3), np.uint8, before)
    if values.shape[2] == 1:
        known = ~np.isnan(values[..., 0])
        assert (np.diff(pixels[known, 0][np.argsort(values[known, 0])].astype(int)) >= 0).all()


def drawing(ink):
    rgba = np.full((20, 30, 4), (ink, ink, ink, 0), np.uint8)
    rgba[5:10, 5:25, 3] = 255
    return rgba


@pytest.mark.parametrize("name", ["RGBA.png", "LA.png", "RGBA.webp", "RGBA.tif", "LA.tif", "RGBA.avif"])
def test_partial_transparency_is_blended_with_white(tmp_path, name):
    rgba = np.dstack([SCENE, SCENE[::-1, :, 0]]).astype(np.uint8)
    Image.fromarray(rgba).convert(name.split(".")[0]).save(path := tmp_path / name)
    expected = Image.alpha_composite(Image.new("RGBA", (160, 120), "white"), Image.open(path).convert("RGBA"))
    np.testing.assert_allclose(decode(path), np.asarray(expected)[..., 2::-1], atol=1)


@pytest.mark.parametrize("name", ["P.png", "P.gif", "L.png", "RGB.png", "I;16.png"])
def test_a_transparent_colour_is_white(tmp_path, name):
    mode, ink = name.split(".")[0], drawing(0)[..., 3] > 0
    image = Image.fromarray(ink.astype(np.uint16 if mode == "I;16" else np.uint8)).convert(mode)
    image.save(path := tmp_path / name, transparency=(0, 0, 0) if mode == "RGB" else 0)
    np.testing.assert_allclose(decode(path)[..., 1], 255 * ~ink, atol=1)


@pytest.mark.parametrize("ink", [0, 255])
@pytest.mark.parametrize("name, scale", [("a.png", np.uint8(1)), ("a.png", np.uint16(257)), ("a.tif", np.uint16(257))])
def test_black_ink_lies_on_white_and_white_ink_on_black(tmp_path, ink, name, scale):
    cv2.imwrite(str(path := tmp_path / name), drawing(ink) * scale)
    np.testing.assert_array_equal(decode(path)[..., 0], np.where(drawing(ink)[..., 3], ink, 255 - ink))


def test_an_unused_fourth_channel_hides_nothing():
    scene = SCENE.astype(np.uint8)
    np.testing.assert_array_equal(as_bgr(np.dstack([scene, np.zeros_like(scene[..., 0])])), scene)
