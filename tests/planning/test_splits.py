"""No test image of a plan has a copy or a nearby frame in training."""

import cv2
import numpy as np
import pytest

import layouts
from cddmsl.planning.survey import survey


def texture(seed, width=96):
    """Smooth like a photo, and unlike that of any other seed."""
    coarse = np.random.default_rng(seed).integers(0, 256, (8, width // 8, 3), np.uint8)
    return cv2.resize(coarse, (width, 64), interpolation=cv2.INTER_CUBIC)


def pan(seed, frames):
    wide = texture(seed, 96 + 8 * frames)
    return [wide[:, 2 * frame : 2 * frame + 96] for frame in range(frames)]


def write(root, images, split="train"):
    box = [layouts.Box("car", 4, 4, 30, 30)]
    pictures = [layouts.Picture(stem, np.ascontiguousarray(pixels), box) for stem, pixels in images.items()]
    return {"path": str(layouts.write_yolo(root / "set", pictures, split))}


def split(spec, tests=None):
    """The stems that are trained on, and those that are scored."""
    found = survey([spec], [], tests or {}, None, {}, 150)
    return [{image.stem for part in parts for image in part.images} for parts in (found.labelled, found.tests)]


@pytest.mark.parametrize(
    "forms",
    [
        ["IMG_{}_jpg.rf.0a1b", "IMG_{}_jpg.rf.ff32", "IMG_{}_jpg.rf.77c0"],
        ["p{}", "p{}_flipped", "aug_2_p{}"],
        ["p{}", "p{}_0", "p{}_1"],
        ["p{}_rot90", "p{}_aug_1", "p{}-300x200"],
        ["clip{}_001", "clip{}_002", "clip{}_003"],
        ["v{}_mp4-0_jpg.rf.0a", "v{}_mp4-1_jpg.rf.1b", "v{}_mp4-2_jpg.rf.2c"],
    ],
)
def test_siblings_by_name_are_held_out_together(tmp_path, forms):
    photos = {form.format(photo): photo for photo in range(14) for form in forms}
    trained, held = split(write(tmp_path, {stem: texture(seed) for seed, stem in enumerate(photos)}))
    assert held and trained | held == set(photos)
    assert not set(map(photos.get, trained)) & set(map(photos.get, held))


def test_siblings_by_content_are_held_out_together(tmp_path):
    edits = {"a": np.asarray, "b": np.fliplr, "c": np.rot90, "d": lambda pixels: cv2.resize(pixels // 2, (150, 100))}
    images = {f"{letter}{photo}": edit(texture(photo)) for photo in range(20) for letter, edit in edits.items()}
    trained, held = split(write(tmp_path, images))
    assert (len(trained), len(held)) == (72, 8)
    assert not {stem[1:] for stem in trained} & {stem[1:] for stem in held}


@pytest.mark.parametrize("form", ["IMG_{:04}", "{:06}", "photo ({})", "2007_{:06}"])
def test_numbered_photos_are_not_a_clip(tmp_path, form):
    trained, held = split(write(tmp_path, {form.format(number): texture(number) for number in range(50)}))
    assert (len(trained), len(held)) == (45, 5)


def test_whole_clips_are_held_out_whatever_their_names(tmp_path):
    images = {f"{15 * clip + n:04}": frame for clip in range(4) for n, frame in enumerate(pan(clip, 15))}
    trained, held = split(write(tmp_path, images))
    assert (len(trained), len(held)) == (45, 15) and len({int(stem) // 15 for stem in held}) == 1


@pytest.mark.parametrize("frames", [pan(0, 60), [texture(0) // 2 + n for n in range(60)]], ids=["moving", "fixed"])
def test_one_clip_gives_an_unbroken_part_after_a_gap(tmp_path, frames):
    stems = split(write(tmp_path, {str(number): frame for number, frame in enumerate(frames)}))
    trained, held = (sorted(map(int, own)) for own in stems)
    assert held == list(range(held[0], held[-1] + 1)) and len(held) >= 5 and len(trained) >= 48
    assert min(abs(a - b) for a in trained for b in held) > 3


def test_a_validation_split_loses_its_siblings_of_training_images(tmp_path):
    spec = write(tmp_path, {f"p{n}_jpg.rf.aa": texture(n) for n in range(10)})
    write(tmp_path, {f"p{n}_jpg.rf.bb": texture(n + 50) for n in range(9, 13)}, "val")
    trained, held = split(spec)
    assert len(trained) == 10 and held == {f"p{n}_jpg.rf.bb" for n in (10, 11, 12)}


def test_a_random_split_of_a_clip_is_replaced(tmp_path):
    frames = pan(0, 60)
    spec = write(tmp_path, {f"{n:03}": frames[n] for n in range(60) if n % 5})
    write(tmp_path, {f"{n:03}": frames[n] for n in range(0, 60, 5)}, "val")
    trained, held = split(spec)
    assert held and min(abs(int(a) - int(b)) for a in trained for b in held) > 3


@pytest.mark.parametrize("form", ["{}", "frame_{}"])
def test_splits_that_each_count_from_one_are_unrelated(tmp_path, form):
    spec = write(tmp_path, {form.format(n): texture(n) for n in range(10)})
    write(tmp_path, {form.format(n): texture(n + 50) for n in range(4)}, "val")
    assert list(map(len, split(spec))) == [10, 4]


def test_a_resized_copy_of_a_test_image_is_not_trained_on(tmp_path):
    spec = write(tmp_path / "a", {f"a{n}": texture(n) for n in range(10)})
    tested = write(tmp_path / "b", {"small": cv2.resize(texture(3), (72, 48)), "a4": texture(50)})
    trained, scored = split(spec, {"b": tested})
    assert "a3" not in trained and len(trained) == 7 and {"small", "a4"} < scored
