import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cddmsl.stylize.training_free import ColourTransfer, DetailTransfer


def gaussian_image(seed, mean, size=(90, 120)):
    random = np.random.default_rng(seed)
    mixing = 14 * np.eye(3) + random.uniform(-4, 4, (3, 3))
    return (random.normal(size=(*size, 3)) @ mixing + mean).clip(0, 255).astype(np.uint8)


@given(st.integers(0, 999))
def test_colour_transfer_matches_the_styles_statistics(seed):
    style = gaussian_image(seed + 1, (170, 120, 90), (70, 60))
    result, style = ColourTransfer()(gaussian_image(seed, 110), style).reshape(-1, 3), style.reshape(-1, 3)
    np.testing.assert_allclose(result.mean(0), style.mean(0), atol=1)
    assert np.linalg.norm(np.cov(result.T) - np.cov(style.T)) < 0.15 * np.linalg.norm(np.cov(style.T))


def test_a_grey_style_makes_the_image_nearly_grey():
    grey = gaussian_image(1, 128)[..., :1].repeat(3, 2)
    image = gaussian_image(0, (60, 120, 180))
    assert np.ptp(ColourTransfer()(image, grey), axis=2).mean() < 10 < np.ptp(image, axis=2).mean()


def test_a_blurred_style_takes_away_fine_detail():
    image = gaussian_image(0, 128)
    result = DetailTransfer()(image, cv2.GaussianBlur(gaussian_image(1, 60), None, 2))
    assert cv2.Laplacian(result, cv2.CV_32F).std() < 0.5 * cv2.Laplacian(image, cv2.CV_32F).std()
    assert result.mean() == pytest.approx(image.mean(), abs=1)


sizes = st.tuples(st.integers(1, 40), st.integers(1, 40))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("styliser", [ColourTransfer(), DetailTransfer()])
@given(sizes, sizes, st.booleans())
def test_any_size_works_and_an_images_own_style_changes_nothing(styliser, size, style_size, flat):
    image = np.full((*size, 3), 7, np.uint8) if flat else gaussian_image(0, 128, size)
    result = styliser(image, np.zeros((*style_size, 3), np.uint8))
    assert (result.shape, result.dtype) == (image.shape, np.uint8)
    assert np.abs(styliser(image, image).astype(int) - image).max() <= 1
