"""What an unlabelled folder holds: the frames of its videos, and not what predict wrote."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest
from PIL import Image

from cddmsl.common.errors import InputError
from cddmsl.datasets import frames
from cddmsl.datasets.checking import check_set
from cddmsl.datasets.images import decode, list_images, list_videos
from cddmsl.datasets.sets import unlabelled_images
from cddmsl.datasets.video import has_frames, read_frames
from layouts import write

PHOTO = np.zeros((8, 8, 3), np.uint8)


def write_video(path, count, codec="libx264", fps=10):
    """Frame n has the grey level 4n."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as file:
        stream = file.add_stream(codec, fps)
        stream.codec_context.width = stream.codec_context.height = 64
        for number in range(count):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((64, 64, 3), 4 * number, np.uint8), "bgr24")))
        file.mux(stream.encode())
    return path


def numbers(files):
    """FFmpeg's colour conversion rounds down."""
    return [(decode(file).mean() + 3.5) // 4 for file in files]


@pytest.mark.parametrize(
    "name, codec", [("a.mp4", "libsvtav1"), ("\udce9.webm", "libvpx-vp9"), ("a.ts", "libx264"), ("a.h264", "libx264")]
)
def test_codecs_and_containers_give_every_frame_at_its_time(tmp_path, name, codec, caplog):
    read = list(read_frames(write_video(tmp_path / name, 6, codec, fps=25)))
    np.testing.assert_allclose([frame.pixels.mean() for frame in read], np.arange(6) * 4, atol=3.9)
    np.testing.assert_allclose([frame.seconds for frame in read], np.arange(6) / 25)
    assert not caplog.text


@pytest.mark.parametrize("name", ["a.gif", "a.webp", "a.tif"])
def test_pages_and_animations_are_frames(tmp_path, name):
    first, *others = (Image.new("L", (8, 8), level) for level in (0, 100, 200))
    first.save(path := tmp_path / name, save_all=True, append_images=others, duration=500, lossless=True)
    assert [(f.number, f.seconds, f.pixels.mean()) for f in read_frames(path, 2)] == [(0, 0, 0), (2, 1, 200)]
    assert numbers(unlabelled_images({"path": tmp_path})) == [0, 25, 50]
    first.save(path)
    assert not has_frames(path)


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
def test_every_page_of_a_tiff_is_blended_like_a_picture(tmp_path, mode):
    pages = [Image.new("RGBA", (8, 8), (grey, grey, grey, 128)).convert(mode) for grey in (0, 100)]
    pages[0].save(path := tmp_path / "a.tif", save_all=True, append_images=pages[1:])
    np.testing.assert_allclose([frame.pixels.mean() for frame in read_frames(path)], [127, 177], atol=1)


def test_listing_photos_imports_no_video_or_heif_decoder(tmp_path):
    write(tmp_path / "a.jpg", PHOTO)
    code = "import sys, cddmsl.cli.main as m; m.main(sys.argv[1:]); assert not {'av', 'pi_heif'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code, "check", tmp_path], check=True)


def test_two_frames_a_second_are_used_counted_and_made_once(tmp_path):
    video, photo = write_video(tmp_path / "night/cam/a.MP4", 22), write(tmp_path / "night/b.jpg", PHOTO)
    with ThreadPoolExecutor(3) as pool:
        found, *others = pool.map(unlabelled_images, [{"path": tmp_path / "night"}] * 3)
    assert others == [found] * 2
    assert (found[0], numbers(found[1:])) == (photo, [0, 5, 10, 15, 20])
    times = [file.stat().st_mtime_ns for file in found]
    assert unlabelled_images({"path": video}) == found[1:]
    assert (check_set(tmp_path / "night").images, check_set(video).images) == (6, 5)
    assert [file.stat().st_mtime_ns for file in found] == times
    shutil.rmtree(found[2].parent)
    assert not check_set(video).problems
    write_video(video, 7)
    assert check_set(tmp_path / "night").images == 3


@pytest.mark.parametrize("name", ["a.mp4", "no stated length.h264"])
def test_a_long_video_gives_few_frames_from_its_whole_length(tmp_path, monkeypatch, name):
    monkeypatch.setattr(frames, "MAX_FRAMES", 3)
    taken = numbers(frames.frame_files(write_video(tmp_path / name, 60)))
    assert 2 <= len(taken) <= 3
    assert taken[-1] >= 30


def test_a_video_that_cannot_be_read_is_a_problem(tmp_path):
    write(tmp_path / "a.jpg", PHOTO)
    write(tmp_path / "broken.mp4", "text")
    assert "broken.mp4" in check_set(tmp_path).problems[0]
    with pytest.raises(InputError, match=r"broken\.mp4"):
        unlabelled_images({"path": tmp_path})


def predicted(out, *names):
    files = {name: write(out / name, "predicted").stat() for name in names}
    lines = [json.dumps([name, status.st_size, status.st_mtime_ns]) for name, status in files.items()]
    write(out / ".written-by-predict", "\n".join([*lines, '["half a li']))


def test_predicts_copies_are_no_photos(tmp_path):
    night, out = tmp_path / "night", tmp_path / "night/results"
    predicted(out, "data.yaml", "images/a.jpg", "drawn/a.jpg", "drawn/b.mp4", "drawn/replaced.jpg")
    photos = [write(night / name, PHOTO) for name in ("a.jpg", "results/drawn/replaced.jpg", "results/own.jpg")]
    assert list_images(night) == photos
    assert list_images(out) == sorted([*photos[1:], out / "images/a.jpg"])
    assert list_images(out / "images") == [out / "images/a.jpg"]
    assert list_images(out / "drawn") == [photos[1]]
    assert list_videos(night) == list_videos(out) == []
    assert len(list_images(shutil.copytree(night, tmp_path / "copy", copy_function=shutil.copy))) == 3


def test_drawn_copies_of_a_folder_named_images_are_no_photos(tmp_path):
    predicted(tmp_path, "detections.json", "images/a.jpg", "b.jpg")
    assert list_images(tmp_path) == []
