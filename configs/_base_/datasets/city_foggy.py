"""Labelled Cityscapes, tested on Foggy Cityscapes and BDD100k."""

_base_ = "pairs_800.py"

train_dataloader = dict(
    dataset=dict(
        labelled=dict(city=dict(path="cityscapes/leftImg8bit/train", source="https://www.cityscapes-dataset.com")),
    )
)
test_dataloader = dict(
    dataset=dict(
        domains=dict(
            # The authors score all three densities. Other papers use beta=0.02.
            foggy=dict(
                path="cityscapes/leftImg8bit_foggy/val",
                beta="all",
                protocol="coco",
                source="https://www.cityscapes-dataset.com",
            ),
            # The paper leaves out BDD's few trains. Other papers use timeofday="daytime".
            bdd=dict(
                path="bdd100k",
                split="val",
                classes=["person", "rider", "car", "truck", "bus", "motorcycle", "bicycle"],
                protocol="coco",
                source="https://bdd-data.berkeley.edu",
            ),
        )
    )
)
# Held-out parts of the labelled sets, under those sets' names. They choose best.pth.
validation = dict(city=dict(path="cityscapes/leftImg8bit/val"))
