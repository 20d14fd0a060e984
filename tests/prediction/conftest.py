import cv2
import numpy as np
import pytest

import layouts
import tiny
from cddmsl import Predictor
from cddmsl.cli.main import main

CHECKPOINT = tiny.ROOT / "tests/fixtures/format_1/iter_3.pth"


@pytest.fixture(scope="session")
def predictor():
    return Predictor(CHECKPOINT, 0.05, "fp32")


@pytest.fixture
def predict(tmp_path, monkeypatch):
    """Runs the command in an empty folder, and returns its exit status."""
    monkeypatch.chdir(tmp_path)
    return lambda *words: main(["predict", str(CHECKPOINT), "--score-thr", "0.05", "--precision", "fp32", *words])


@pytest.fixture
def pixels():
    return layouts.pictures(1, size=(192, 128))[0].pixels


@pytest.fixture
def write_video():
    def write(path, frames=6, fps=12.5, size=(96, 64), codec="mp4v"):
        """Frame n has the grey level 2n, and a red top left corner."""
        path.parent.mkdir(parents=True, exist_ok=True)
        writer = cv2.VideoWriter(str(path), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*codec), fps, size)
        for number in range(frames):
            frame = np.full((size[1], size[0], 3), 2 * number, np.uint8)
            frame[:16, :16] = (0, 0, 255)
            writer.write(frame)
        writer.release()
        return path

    return write
