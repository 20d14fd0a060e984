"""Makes a model-labelled development set of unlabelled road scenes, with a detector that teaches no run: DETR-R50.

    python benchmarks/detr_labels.py FOLDER OUT.json

Unlike the teacher, DETR has a class for trucks, so it shows where one is taken for a bus.
"""

import json
import sys
from pathlib import Path

import torch
from detr import load
from PIL import Image
from torchvision.ops import box_convert, clip_boxes_to_image

from cddmsl.datasets.sets import unlabelled_images

CLASSES = ("car", "person", "bus")
SIZE = {"shortest_edge": 700, "longest_edge": 1150}
LIKELY, SURE = 0.6, 0.85  # A box between these scores is neither a hit nor a miss.


@torch.no_grad()
def main(folder: Path, out: Path) -> None:
    (processor, model), images, boxes = load(), [], []
    for number, file in enumerate(unlabelled_images({"path": folder})):
        picture = Image.open(file).convert("RGB")
        images.append({"id": number, "file_name": str(file), "width": picture.width, "height": picture.height})
        outputs = model(**processor(images=picture, size=SIZE, return_tensors="pt"))
        (found,) = processor.post_process_object_detection(outputs, LIKELY, [picture.size[::-1]])
        places = box_convert(clip_boxes_to_image(found["boxes"], picture.size[::-1]), "xyxy", "xywh").tolist()
        boxes += [
            {"image_id": number, "category_id": CLASSES.index(name), "bbox": place, "iscrowd": int(score < SURE)}
            for place, score, label in zip(places, found["scores"], found["labels"].tolist(), strict=True)
            if (name := model.config.id2label[label]) in CLASSES
        ]
    annotations = [{"id": number, **box} for number, box in enumerate(boxes, 1)]
    categories = [{"id": label, "name": name} for label, name in enumerate(CLASSES)]
    out.write_text(json.dumps({"images": images, "annotations": annotations, "categories": categories}))


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), Path(sys.argv[2]))
