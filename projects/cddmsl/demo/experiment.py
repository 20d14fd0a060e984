"""The demo: draw the data, train with and without the unlabelled scenes and with their labels, and compare."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from cddmsl.common.checkpoints import BURN_IN, FINAL
from cddmsl.common.errors import InputError
from cddmsl.common.paths import CONFIGS
from cddmsl.datasets.images import decode, list_images
from cddmsl.demo.scenes import HEIGHT, LOOKS, WIDTH, write_scenes
from cddmsl.engine.work_folder import lock_folder
from cddmsl.evaluation.files import PAGE
from cddmsl.experiment import stages
from cddmsl.experiment.settings import read_config
from cddmsl.prediction.drawing import draw
from cddmsl.prediction.predictor import Predictor

SOURCE, PLUS, ORACLE = "Source only", "CDDMSL+", "Oracle"
_FOLDERS = {SOURCE: "source_only", PLUS: "cddmsl_plus", ORACLE: "oracle"}
_PICTURED = 3  # Scenes of each look.
_SHEET = "detections.jpg"
_DATASET = "train_dataloader.dataset"


class Demo(NamedTuple):
    runs: list[Path]
    checkpoint: Path
    picture: Path


def run_demo(
    out: Path,
    report: stages.Report,
    train_scenes: int = 240,
    test_scenes: int = 40,
    options: Mapping[str, Any] | None = None,
) -> Demo:
    """`report` ends each of the three runs, and `options` override the demo's config."""
    present = [out / name for name in ("scenes", _SHEET, PAGE) if (out / name).exists()]
    if present and not (out / "scenes" / "labelled" / "images").is_dir():
        raise InputError(f"{present[0]} is not from `cddmsl demo`, and would be replaced. Choose another --out.")
    with lock_folder(out):
        return _run(out, report, train_scenes, test_scenes, options)


def _run(
    out: Path, report: stages.Report, train_scenes: int, test_scenes: int, options: Mapping[str, Any] | None
) -> Demo:
    data = out.absolute() / "scenes"
    shared = {f"{_DATASET}.labelled.clear.path": write_scenes(data / "labelled", "clear", train_scenes, seed=0)}
    hazy = write_scenes(data / "unlabelled", "hazy", max(train_scenes // 2, 1), seed=1)
    for look in LOOKS:
        shared[f"test_dataloader.dataset.domains.{look}.path"] = write_scenes(data / look, look, test_scenes, seed=2)

    folders = {method: out / name for method, name in _FOLDERS.items()}
    own: dict[str, dict[str, str]] = {
        SOURCE: {},
        PLUS: {
            f"{_DATASET}.taught.hazy.path": str(data / "unlabelled" / "images"),
            "from_burn_in": str(folders[SOURCE] / BURN_IN),
        },
        ORACLE: {f"{_DATASET}.labelled.hazy.path": hazy},
    }
    for number, (method, folder) in enumerate(folders.items(), 1):
        print(f"\nRun {number} of {len(folders)}: {method}", flush=True)
        settings = {**shared, **own[method], "method": method, "work_dir": str(folder), **(options or {})}
        stages.train(read_config(CONFIGS / "_base_" / "demo.py", settings), report)

    checkpoint = folders[PLUS] / FINAL
    _picture(checkpoint, data).save(out / _SHEET, quality=90)
    return Demo(list(folders.values()), checkpoint, out / _SHEET)


def _picture(checkpoint: Path, data: Path) -> Image.Image:
    predictor = Predictor(checkpoint, score_thr=0.5)
    sheet = Image.new("RGB", (len(LOOKS) * WIDTH, _PICTURED * HEIGHT))
    for column, look in enumerate(LOOKS):
        for row, file in enumerate(list_images(data / look)[:_PICTURED]):
            image = decode(file)
            sheet.paste(draw(image, predictor(image), predictor.classes), (column * WIDTH, row * HEIGHT))
    return sheet
