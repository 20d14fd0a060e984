"""The demo: draw the data, train as any run does, and picture the detections."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from PIL import Image

from cddmsl.datasets.images import decode, list_images
from cddmsl.demo.scenes import HEIGHT, LOOKS, WIDTH, write_scenes
from cddmsl.engine import jobs
from cddmsl.engine.config import read_config
from cddmsl.engine.exports import FINAL
from cddmsl.evaluation.report.page import write_run_page
from cddmsl.paths import CONFIGS
from cddmsl.prediction.drawing import draw
from cddmsl.prediction.predictor import Predictor

_PICTURED = 3  # Scenes of each look.


def run_demo(
    out: Path, train_scenes: int = 240, test_scenes: int = 40, options: Mapping[str, Any] | None = None
) -> tuple[dict[str, float], Path, Path, Path]:
    """Returns the scores, the checkpoint, the picture and the report page. `options` override the demo's config."""
    data = out.absolute() / "scenes"
    write_scenes(data / "labelled", "clear", train_scenes, seed=0)
    write_scenes(data / "unlabelled", "hazy", max(train_scenes // 4, 1), seed=1, labelled=False)
    paths = {"train_dataloader.dataset.labelled.clear.path": data / "labelled" / "instances.json"}
    paths["train_dataloader.dataset.twins.hazy.path"] = data / "unlabelled"
    for look in LOOKS:
        write_scenes(data / look, look, test_scenes, seed=2)
        paths[f"test_dataloader.dataset.domains.{look}.path"] = data / look / "instances.json"

    settings = {key: str(path) for key, path in paths.items()} | {"work_dir": str(out), "resume": True}
    cfg = read_config(CONFIGS / "_base_" / "demo.py", {**settings, **(options or {})})
    scores = jobs.train(cfg)

    checkpoint, picture = out / FINAL, out / "detections.jpg"
    predictor = Predictor(checkpoint, score_thr=0.5)
    sheet = Image.new("RGB", (len(LOOKS) * WIDTH, _PICTURED * HEIGHT))
    for column, look in enumerate(LOOKS):
        for row, file in enumerate(list_images(data / look)[:_PICTURED]):
            image = decode(file)
            sheet.paste(draw(image, predictor(image), predictor.classes), (column * WIDTH, row * HEIGHT))
    sheet.save(picture, quality=90)
    return scores, checkpoint, picture, write_run_page(cfg, out)
