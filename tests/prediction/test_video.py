"""Videos as cameras and broken downloads leave them."""

import json
import re
import struct
import wave
from pathlib import Path

import cv2
import numpy as np
import pytest

from cddmsl import InputError
from cddmsl.datasets import ffmpeg
from cddmsl.datasets.ffmpeg import video_writer
from cddmsl.datasets.video import read_frames


def played(path):
    """The frames and their rate."""
    capture = cv2.VideoCapture(str(path))
    return [capture.retrieve()[1] for _ in iter(capture.grab, False)], capture.get(cv2.CAP_PROP_FPS)


def entries():
    return json.loads(Path("out/detections.json").read_text())


def test_frames_keep_their_order_times_and_speed(predict, predictor, write_video, tmp_path):
    frames, _ = played(write_video(tmp_path / "cam:1.avi", frames=7, fps=12.5, codec="MJPG"))
    assert predict("cam:1.avi", "--out", "out", "--every", "3") == 0
    assert [(entry["frame"], entry["seconds"]) for entry in entries()] == [(0, 0), (3, 0.24), (6, 0.48)]
    assert [entry["scores"] for entry in entries()] == [predictor(frame).scores.tolist() for frame in frames[::3]]
    drawn, fps = played(tmp_path / "out/cam:1.avi.mp4")
    assert fps == pytest.approx(12.5 / 3, abs=0.001)
    for shown, frame in zip(drawn, frames[::3], strict=True):
        expected = np.asarray(predictor.draw(frame, predictor(frame)), int)[..., ::-1]
        assert np.abs(shown - expected).mean() < np.abs(shown - expected[..., ::-1]).mean()
        assert np.abs(shown - expected).mean() < np.abs(shown - frame.astype(int)).mean() / 2


def test_a_phones_upright_video_is_turned(predict, write_video, tmp_path):
    content = bytearray((file := write_video(tmp_path / "phone.MOV", frames=2)).read_bytes())
    quarter_turn = (0, 1 << 16, 0, -1 << 16, 0, 0, 0, 0, 1 << 30)
    struct.pack_into(">9i", content, content.index(b"tkhd") + 44, *quarter_turn)
    file.write_bytes(content)
    assert next(read_frames(file)).pixels[8, -8, 2] > 200  # Clockwise: the red corner is now top right.
    for words, shape in (([], (96, 64, 3)), (["--no-exif"], (64, 96, 3))):
        assert predict("phone.MOV", "--out", "out", *words) == 0
        assert played(tmp_path / "out/phone.MOV.mp4")[0][0].shape == shape


@pytest.mark.parametrize("fps", [24000 / 1001, 119.881, 240.123, 0.5])
def test_odd_sizes_and_rates_are_written_whole(fps, tmp_path):
    frame = np.full((75, 101, 3), 99, np.uint8)
    with video_writer(tmp_path / "a.mp4", fps, 75, 101) as write:
        for pixels in (frame, frame[:50, :60], frame):
            write(pixels)
    frames, rate = played(tmp_path / "a.mp4")
    assert [frame.shape for frame in frames] == [(76, 102, 3)] * 3
    assert rate == pytest.approx(fps, rel=1e-4)


def test_a_video_that_cannot_be_written_is_named_and_its_labels_stay(predict, write_video, monkeypatch, capsys):
    write_video(Path("clip.mp4"), frames=2)
    monkeypatch.setattr(ffmpeg, "video_writer", lambda path, *shape: video_writer(Path("absent/a.mp4"), *shape))
    assert predict("clip.mp4", "--out", "out") == 1
    assert "clip.mp4" in capsys.readouterr().err
    assert (len(entries()), list(Path("out").glob("*.mp4"))) == (2, [])


def test_bad_videos_are_named_and_lose_nothing_else(predict, write_video, tmp_path, capsys, caplog):
    for name, codec in (("cut.avi", "MJPG"), ("cut.mkv", "MJPG"), ("unfinished.mp4", "mp4v")):
        content = (file := write_video(tmp_path / "in" / name, frames=60, codec=codec)).read_bytes()
        file.write_bytes(content[: len(content) * 2 // 3])
    with wave.open("in/sound.mp4", "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16000))
    (tmp_path / "in/empty.mov").touch()
    for name in ("whole.mkv", "whole.mp4", "whole.ts"):
        write_video(tmp_path / "in" / name, frames=20, fps=25)
    assert predict("in", "--out", "out", "--every", "10") == 1
    message = capsys.readouterr().err
    assert "3 problems" in message
    assert "whole" not in message + caplog.text
    assert "cut.avi: ends after" in caplog.text
    assert "cut.mkv: ends after" in caplog.text
    done = {Path(entry["image"]).name for entry in entries()}
    assert done == {"cut.avi", "cut.mkv", "whole.mkv", "whole.mp4", "whole.ts"}
    assert len([file for file in (tmp_path / "out").glob("*.mp4") if played(file)[0]]) == len(done)


def test_the_frames_after_a_damaged_one_are_kept_under_their_numbers(write_video, tmp_path):
    content = bytearray((file := write_video(tmp_path / "a.avi", frames=8, codec="MJPG")).read_bytes())
    starts = [found.start() for found in re.finditer(b"\xff\xd8\xff", content)]
    end = content.index(b"\xff\xd9", starts[3])
    content[starts[3] : end] = bytes(end - starts[3])
    file.write_bytes(content)
    frames = []
    with pytest.raises(InputError, match="1 of its frames"):
        frames.extend(read_frames(file))
    assert [frame.number for frame in frames] == [0, 1, 2, 4, 5, 6, 7]
