import json
import math
import shutil

import pytest
import torch

import layouts
import tiny
from cddmsl.cli.main import main
from cddmsl.experiment.settings import read_config
from cddmsl.models.detectors.faster_rcnn.detector import FasterRCNNC4

FOLDER = tiny.ROOT / "configs"
CONFIGS = sorted(path.stem for path in FOLDER.glob("*.py") if not path.name.startswith("cyclegan"))
SHIFTED = ("paintings", "drawings", "weather", "sandstorm")
DETECTION = {"loss_cls", "loss_bbox", "loss_rpn_cls", "loss_rpn_bbox"}
# By the start of the file's name. The first match counts.
JOINT_TERMS = {
    "ablation_image_region": {"loss_image", "loss_region"},
    "ablation_image": {"loss_image"},
    "ablation_region": {"loss_region"},
    "adaptive_mt": {"loss_cls_pseudo", "loss_rpn_cls_pseudo", "loss_domain"},
    "caption_pl": {"loss_caption_image", "loss_caption_region"},
    "cddmsl_plus": set(),
    "cddmsl_released_voc": {"loss_image", "loss_region"},
    "cddmsl": {"loss_image", "loss_region", "loss_distill"},
    "dva": {"loss_image", "loss_region"},
    **dict.fromkeys(("frcnn", "oracle", "owlvit", "rclip"), frozenset()),
}


def train(name, work, *words, **options):
    assert tiny.command("train", FOLDER / f"{name}.py", "--work-dir", work, *words, options=options) == 0
    return torch.load(work / "iter_4.pth")["state_dict"]


@pytest.mark.parametrize(
    ("name", "precision"),
    [(name, "fp32") for name in CONFIGS]
    + [(f"{method}_photo_art", "bf16") for method in ("cddmsl", "caption_pl", "adaptive_mt")]
    + [("cddmsl_city_foggy", "bf16"), ("cddmsl_city_foggy", "fp16"), (tiny.OWL_CONFIG.stem, "bf16")],
)
def test_every_config_trains_through_both_stages_and_is_scored(name, precision, data, tmp_path):
    train(name, tmp_path, "--precision", precision)

    steps = [step for step in tiny.logged_steps(tmp_path) if "loss" in step]
    joint = next(terms for start, terms in JOINT_TERMS.items() if name.startswith(start))
    own = {"loss_cls", "loss_bbox", "loss_iou"} if "owlvit" in name else DETECTION
    assert [{key for key in step if key.startswith("loss_")} for step in steps] == [own] * 2 + [own | joint] * 2
    assert all(math.isfinite(step["loss"]) for step in steps)
    scores = json.loads((tmp_path / "metrics.json").read_text())
    assert list(scores) == list(read_config(FOLDER / f"{name}.py").test_dataloader.dataset.domains)
    assert all(0 <= domain["AP50"] <= 100 for domain in scores.values())


@pytest.mark.parametrize("name", ["cddmsl_both_ways_voc_clipart", "adaptive_mt_voc_clipart", "cddmsl_plus_voc_clipart"])
def test_the_art_training_labels_change_no_weight(name, data, tmp_path, monkeypatch):
    with_labels = train(name, tmp_path / "with")
    monkeypatch.setenv("CDDMSL_DATA", str(bare := shutil.copytree(data, tmp_path / "data")))
    for stem in (bare / "clipart/ImageSets/Main/train.txt").read_text().split():
        (bare / f"clipart/Annotations/{stem}.xml").unlink()
    torch.testing.assert_close(train(name, tmp_path / "without"), with_labels, rtol=0, atol=0)


@pytest.mark.parametrize("name", [name for name in CONFIGS if "city" in name and "plus" not in name])
def test_only_the_oracle_shows_fog_with_true_boxes_to_a_detection_loss(name, data, tmp_path, monkeypatch):
    """Foggy pictures are painted one colour, and true boxes are those that carry no teacher's score."""
    seen, loss, features = [], FasterRCNNC4.loss, FasterRCNNC4.features
    pictures = {}

    def watch_features(self, images):
        made = features(self, images)
        pictures[id(made)] = images
        return made

    def watch_loss(self, made, samples):
        for image, sample in zip(pictures[id(made)], samples, strict=True):
            is_flat = image[:, :64, :64].std((1, 2)).max() < 1e-3
            seen.append(bool(is_flat) and "scores" not in sample.gt_instances)
        return loss(self, made, samples)

    monkeypatch.setenv("CDDMSL_DATA", str(own := shutil.copytree(data, tmp_path / "data")))
    for number, file in enumerate(own.glob("cityscapes/leftImg8bit_foggy/train/*/*")):
        layouts.write(file, torch.full((64, 96, 3), 200 + number, dtype=torch.uint8).numpy())
    monkeypatch.setattr(FasterRCNNC4, "features", watch_features)
    monkeypatch.setattr(FasterRCNNC4, "loss", watch_loss)
    train(name, tmp_path / "run")
    assert len(seen) >= 8
    assert any(seen) == name.startswith("oracle")


def test_methods_can_share_one_burn_in(data, trained, tmp_path):
    """The projector is idle in burn-in and B0 is the initial encoder, so only SGD's momentum is not carried over."""
    settings = {"optim_wrapper.optimizer.momentum": 0}
    whole = train("cddmsl_city_foggy", tmp_path / "whole", **settings)
    train("dva_city_foggy", tmp_path / "dva", **settings)
    shared = train("cddmsl_city_foggy", tmp_path / "shared", "--from-burn-in", tmp_path / "dva/burn_in.pth", **settings)
    assert [step["step"] for step in tiny.logged_steps(tmp_path / "shared") if "loss" in step] == [3, 4]
    torch.testing.assert_close(shared, whole, rtol=0, atol=0)
    words = ["--work-dir", tmp_path / "late", "--from-burn-in", trained / "iter_3.pth"]
    assert tiny.command("train", tiny.CITY, *words) == 1


def test_the_teacher_averages_from_the_switch_and_becomes_the_detector(data, tmp_path):
    train("adaptive_mt_city_foggy", tmp_path, **tiny.EVERY_STEP, **{"model.teacher_momentum": 0.25})
    switch, first, last = (torch.load(tmp_path / f"iter_{step}.pth")["state_dict"] for step in (2, 3, 4))
    key = "rpn_head.rpn_cls.weight"
    expected = 0.75 * switch[f"detector.{key}"] + 0.25 * first[f"detector.{key}"]
    torch.testing.assert_close(first[f"teacher.{key}"], expected, rtol=1e-6, atol=0)
    assert not torch.equal(first[f"teacher.{key}"], first[f"detector.{key}"])
    assert torch.equal(torch.load(tmp_path / "detector.pth")["state_dict"][f"detector.{key}"], last[f"teacher.{key}"])


def test_a_report_names_each_runs_method_config_and_checkpoint(data, trained, tmp_path, capsys):
    train("oracle_city_foggy", tmp_path / "oracle")
    capsys.readouterr()
    assert main(["report", str(trained), str(tmp_path / "oracle"), "--out", str(tmp_path / "report")]) == 0
    table = (tmp_path / "report/domains.csv").read_text()
    assert all(word in table for word in ("CDDMSL", "Oracle", str(tiny.CITY), str(trained / "detector.pth")))


@pytest.mark.parametrize("config", sorted((FOLDER / "comparison").glob("*.py")), ids=lambda path: path.stem)
def test_the_comparisons_configs_train(config, data, tmp_path):
    train(f"comparison/{config.stem}", tmp_path, score_start=False, **{"test_dataloader.dataset.limit": 1})
    assert list(json.loads((tmp_path / "metrics.json").read_text())) == ["voc", *SHIFTED]
