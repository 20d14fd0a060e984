"""`Predictor` on OWL-ViT B/32 beside transformers' documented use of it, from a decoded picture to detections.

    python benchmarks/owlvit.py [PICTURE]

Both sides see 768 x 768 pixels and VOC's 20 names, in one pass. Rounds alternate, and medians are compared.
"""

import sys
import time
from statistics import median

import numpy as np
import torch
from PIL import Image
from transformers import OwlViTForObjectDetection, OwlViTProcessor

from cddmsl import Predictor
from cddmsl.common.device import choose_device
from cddmsl.common.names import PRESETS, readable

NAME, ROUNDS = "google/owlvit-base-patch32", 7


def main() -> None:
    noise = np.random.default_rng(0).integers(256, size=(480, 640, 3), dtype=np.uint8)
    picture = Image.open(sys.argv[1]).convert("RGB") if sys.argv[1:] else Image.fromarray(noise)
    device, queries = choose_device(), [[f"a photo of a {readable(name)}" for name in PRESETS["voc"]]]
    processor, model = OwlViTProcessor.from_pretrained(NAME), OwlViTForObjectDetection.from_pretrained(NAME).to(device)

    @torch.no_grad()
    def documented() -> object:
        outputs = model(**processor(text=queries, images=picture, return_tensors="pt").to(device))
        return processor.post_process_grounded_object_detection(outputs, 0.1, [picture.size[::-1]])[0]["boxes"].tolist()

    sides = {"transformers, fp32": documented}
    for precision in ("fp32", "auto"):
        ours = Predictor(classes=PRESETS["voc"], precision=precision, tiles=0)
        sides[f"cddmsl, {precision}"] = lambda ours=ours: ours(picture)
    twice = Predictor(classes=PRESETS["voc"], tiles=1)
    twice.model.tiles.mirror = True
    sides["and the mirror image"] = lambda: twice(picture)
    seconds = {name: [] for name in sides}
    for _ in range(1 + ROUNDS):
        for name, side in sides.items():
            start = time.perf_counter()
            side()
            seconds[name].append(time.perf_counter() - start)
    baseline = median(seconds["transformers, fp32"][1:])
    for name, (_, *timed) in seconds.items():
        print(f"{name:<22}{median(timed):6.3f} s {baseline / median(timed):5.1f}x")


if __name__ == "__main__":
    main()
