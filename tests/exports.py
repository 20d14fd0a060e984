"""The folders that labelling tools export. A writer takes a root, the pictures (by split) and the class list."""

import json
import shutil

from layouts import write, write_coco, write_folder, write_voc


def _rows(picture, names, extra=""):
    width, height = picture.size
    return "".join(
        f"{names.index(name)} {(x1 + x2) / 2 / width} {(y1 + y2) / 2 / height} "
        f"{(x2 - x1) / width} {(y2 - y1) / height}{extra}\n"
        for name, x1, y1, x2, y2, _ in picture.boxes
    )


def _darknet(labels, images, pictures, names, prefix="", extra=""):
    write_folder(images, pictures)
    for picture in pictures:
        write(labels / f"{prefix}{picture.stem}.txt", _rows(picture, names, extra))


def _moved(root, write_set, places):
    """Write a set in its usual layout, and move its pieces."""
    write_set(root / ".usual")
    for old, new in places.items():
        (root / new).parent.mkdir(parents=True, exist_ok=True)
        source = root / ".usual" / old
        shutil.copytree(source, root / new, dirs_exist_ok=True) if source.is_dir() else shutil.copy(source, root / new)
    shutil.rmtree(root / ".usual")


def _coco(root, pictures, names, file, images):
    _moved(root, lambda r: write_coco(r, pictures, "a", names), {"a": images, "annotations/instances_a.json": file})


def _voc(root, pictures, labels, images):
    _moved(root, lambda r: write_voc(r, pictures), {"JPEGImages": images, "Annotations": labels})


def _createml(picture):
    objects = [
        {"label": name, "coordinates": {"x": (x1 + x2) / 2, "y": (y1 + y2) / 2, "width": x2 - x1, "height": y2 - y1}}
        for name, x1, y1, x2, y2, _ in picture.boxes
    ]
    return {"image": f"{picture.stem}.jpg", "annotations": objects}


def cvat_xml(root, splits, names):
    labels = "".join(f"<label><name>{name}</name></label>" for name in names)
    text = f"<annotations>\n<version>1.1</version><meta><project><labels>{labels}</labels></project></meta>\n"
    for split, pictures in splits.items():
        write_folder(root / "images" / split, pictures)
        for p in pictures:
            text += f'<image name="{p.stem}.jpg" subset="{split}" width="{p.size[0]}" height="{p.size[1]}">\n'
            text += "".join('<box label="{}" xtl="{}" ytl="{}" xbr="{}" ybr="{}"></box>\n'.format(*b) for b in p.boxes)
            text += "</image>\n"
    write(root / "annotations.xml", text + "</annotations>\n")


def cvat_yolo(root, splits, names):
    write(root / "obj.names", "\n".join(names))
    for split, pictures in splits.items():
        _darknet(root / f"obj_{split}_data", root / f"obj_{split}_data", pictures, names)
        write(root / f"{split}.txt", "".join(f"data/obj_{split}_data/{p.stem}.jpg\n" for p in pictures))


def cvat_ultralytics(root, splits, names):
    for split, pictures in splits.items():
        _darknet(root / "labels" / split, root / "images" / split, pictures, names, extra=" 17")
        write(root / f"{split}.txt", "".join(f"data/images/{split}/{p.stem}.jpg\n" for p in pictures))
    write(root / "data.yaml", "".join(f"{split}: {split}.txt\n" for split in splits) + f"path: .\nnames: {names}\n")


def cvat_coco(root, splits, names):
    for split, pictures in splits.items():
        _coco(root, pictures, names, f"annotations/instances_{split}.json", f"images/{split}")


def cvat_voc(root, splits, names):
    for split, pictures in splits.items():
        write_voc(root, pictures, split)


def cvat_datumaro(root, splits, names):
    for split, pictures in splits.items():
        write_folder(root / "images" / split, pictures)
        items = [
            {
                "id": p.stem,
                "annotations": [
                    {"type": "bbox", "label_id": names.index(name), "bbox": [x1, y1, x2 - x1, y2 - y1]}
                    for name, x1, y1, x2, y2, _ in p.boxes
                ],
                "image": {"path": f"{p.stem}.jpg", "size": p.size[::-1]},
            }
            for p in pictures
        ]
        categories = {"label": {"labels": [{"name": name} for name in names]}, "points": {"items": []}}
        write(root / "annotations" / f"{split}.json", {"info": {}, "categories": categories, "items": items})


def roboflow_coco(root, splits, names):
    for split, pictures in splits.items():
        _coco(root, pictures, names, f"{split}/_annotations.coco.json", split)


def roboflow_voc(root, splits, names):
    for split, pictures in splits.items():
        _voc(root, pictures, split, split)


def roboflow_darknet(root, splits, names):
    for split, pictures in splits.items():
        _darknet(root / split, root / split, pictures, names)
        write(root / split / "_darknet.labels", "\n".join(names))


def roboflow_createml(root, splits, names):
    for split, pictures in splits.items():
        write(write_folder(root / split, pictures) / "_annotations.createml.json", list(map(_createml, pictures)))


def roboflow_csv(root, splits, names):
    for split, pictures in splits.items():
        rows = ["{}.jpg,{},{},{},{},{},{},{}\n".format(p.stem, *p.size, *box) for p in pictures for box in p.boxes]
        text = "filename,width,height,class,xmin,ymin,xmax,ymax\n" + "".join(rows)
        write(write_folder(root / split, pictures) / "_annotations.csv", text)


def roboflow_retinanet(root, splits, names):
    for split, pictures in splits.items():
        rows = ["{0}.jpg,{2},{3},{4},{5},{1}\n".format(p.stem, *box) for p in pictures for box in p.boxes]
        write(write_folder(root / split, pictures) / "_annotations.csv", "".join(rows))


def roboflow_keras(root, splits, names):
    for split, pictures in splits.items():
        lines = [
            f"{p.stem}.jpg" + "".join(" {},{},{},{},{}".format(*box[1:5], names.index(box.name)) for box in p.boxes)
            for p in pictures
        ]
        write(write_folder(root / split, pictures) / "_annotations.txt", "\n".join(lines))
        write(root / split / "_classes.txt", "\n".join(names))


WITH_SPLITS = [
    *(cvat_xml, cvat_yolo, cvat_ultralytics, cvat_coco, cvat_voc, cvat_datumaro, roboflow_coco, roboflow_voc),
    *(roboflow_darknet, roboflow_createml, roboflow_csv, roboflow_retinanet, roboflow_keras),
]


# The writers below take one list of pictures.
def _regions(picture):
    width, height = picture.size
    for name, x1, y1, x2, y2, _ in picture.boxes:
        corner = {"x": 100 * x1 / width, "y": 100 * y1 / height, "rotation": 0, "rectanglelabels": [name]}
        value = corner | {"width": 100 * (x2 - x1) / width, "height": 100 * (y2 - y1) / height}
        yield value, {"original_width": width, "original_height": height}


def label_studio_json(root, pictures, names):
    tasks = [
        {
            "id": number,
            "annotations": [{"result": [size | {"type": "rectanglelabels", "value": v} for v, size in _regions(p)]}],
            "data": {"image": f"/data/upload/1/0a1b2c3d-{p.stem}.jpg"},
        }
        for number, p in enumerate(pictures)
    ]
    write(write_folder(root, pictures) / "project-1-at-2025-01-01.json", tasks)


def label_studio_min(root, pictures, names):
    tasks = [
        {"image": f"/data/local-files/?d=photos/{p.stem}.jpg", "label": [value | size for value, size in _regions(p)]}
        for p in pictures
    ]
    write_folder(root / "photos", pictures)
    write(root / "project-1-at-2025-01-01.json", tasks)


def label_studio_yolo(root, pictures, names):
    _darknet(root / "labels", root / "images", pictures, names, prefix="0a1b2c3d-")
    write(root / "classes.txt", "\n".join(names))
    write(root / "notes.json", {"categories": [{"id": number, "name": name} for number, name in enumerate(names)]})


def label_studio_coco(root, pictures, names):
    _coco(root, pictures, names, "result.json", "images")
    text = (root / "result.json").read_text()
    write(root / "result.json", text.replace('"file_name": "', '"file_name": "../../media/upload/1/0a1b2c3d-'))


def label_studio_voc(root, pictures, names):
    _voc(root, pictures, "Annotations", "images")


def fiftyone_coco(root, pictures, names):
    _coco(root, pictures, names, "labels.json", "data")


def fiftyone_voc(root, pictures, names):
    _voc(root, pictures, "labels", "data")


def fiftyone_yolov4(root, pictures, names):
    _darknet(root / "data", root / "data", pictures, names, extra=" 0.87")
    write(root / "obj.names", "\n".join(names))
    write(root / "images.txt", "".join(f"data/{picture.stem}.jpg\n" for picture in pictures))


def fiftyone_yolov5(root, pictures, names):
    _darknet(root / "labels/val", root / "images/val", pictures, names, extra=" 0.87")
    write(root / "dataset.yaml", f"names: {json.dumps(names)}\npath: /elsewhere\nval: ./images/val/\n")


def fiftyone_json(root, pictures, names):
    write_folder(root / "data", pictures)
    labels = {
        p.stem: [
            {
                "label": names.index(value["rectanglelabels"][0]),
                "bounding_box": [value[key] / 100 for key in ("x", "y", "width", "height")],
            }
            for value, _ in _regions(p)
        ]
        for p in pictures
    }
    write(root / "labels.json", {"classes": names, "labels": labels})


def labelimg_yolo(root, pictures, names):
    _darknet(root, root, pictures, names)
    write(root / "classes.txt", "\n".join(names))


def labelimg_createml(root, pictures, names):
    for picture in pictures:
        write(write_folder(root, [picture]) / f"{picture.stem}.json", [_createml(picture)])


def labelme(root, pictures, names):
    for p in pictures:
        shapes = [
            {"label": name, "points": [[x2, y1], [x1, y2]], "shape_type": "rectangle"}
            for name, x1, y1, x2, y2, _ in p.boxes
        ]
        content = {"shapes": shapes, "imagePath": f"{p.stem}.jpg", "imageWidth": p.size[0], "imageHeight": p.size[1]}
        write(write_folder(root, [p]) / f"{p.stem}.json", content)


WHOLE = [
    *(label_studio_json, label_studio_min, label_studio_yolo, label_studio_coco, label_studio_voc, fiftyone_coco),
    *(fiftyone_voc, fiftyone_yolov4, fiftyone_yolov5, fiftyone_json, labelimg_yolo, labelimg_createml, labelme),
]
