import json
import math
import shutil

import numpy as np
import pytest
import torch

import layouts
import tiny
from cddmsl.cli.main import main
from cddmsl.common import checkpoints
from cddmsl.common.names import PRESETS
from cddmsl.datasets.sampler import Draw
from cddmsl.stylize.unpaired import UnpairedDataset

CONFIGS = sorted((tiny.ROOT / "configs").glob("cyclegan_*.py"))
CLIPART = tiny.ROOT / "configs/cyclegan_voc_clipart.py"
TINY = [
    "--cfg-options",
    *("model.generator.width=4", "model.generator.blocks=1", "model.discriminator.width=4", "model.pool_size=3"),
    *("train_dataloader.dataset.load_size=36", "train_dataloader.dataset.crop_size=32"),
    *("train_dataloader.batch_size=2", "train_dataloader.num_workers=0", "train_cfg.max_iters=6"),
    *("default_hooks.checkpoint.interval=3", "default_hooks.logger.interval=1", "log_processor.window_size=1"),
]


def train(config, work, *flags, options=()):
    return main(["train", str(config), "--work-dir", str(work), *flags, *TINY, *options])


@pytest.fixture
def art(tmp_path, monkeypatch):
    """The data of every CycleGAN config, without one label file."""
    root = tmp_path / "data"
    for seed, name in enumerate(("VOCdevkit/VOC2007", "VOCdevkit/VOC2012", "voc", "clipart", "watercolor", "comic")):
        for other, split in enumerate(("trainval" if "VOC" in name else "train", "test")):
            layouts.write_voc(root / name, layouts.pictures(3, PRESETS["voc"], seed=100 + 2 * seed + other), split)
        shutil.rmtree(root / name / "Annotations")
    for seed, name in enumerate(("coco/images", "paintings-unlabelled", "paintings/images"), 120):
        layouts.write_folder(root / name, layouts.pictures(2, seed=seed))
    monkeypatch.setenv("CDDMSL_DATA", str(root))
    return root


@pytest.mark.parametrize("config", CONFIGS, ids=lambda path: path.stem)
def test_every_config_trains_and_its_twins_train_a_detector(config, art, tiny_tree, tmp_path, monkeypatch):
    assert train(config, tmp_path / "gan", "--precision", "bf16") == 0
    steps = tiny.logged_steps(tmp_path / "gan")
    names = ("loss_generator", "loss_cycle", "loss_identity", "loss_discriminator")
    assert all(math.isfinite(step[name]) for step in steps for name in names)
    assert [step["lr"] for step in steps] == pytest.approx([2e-4] * 4 + [2e-4 * 2 / 3, 2e-4 / 3])

    monkeypatch.setenv("CDDMSL_DATA", str(tiny_tree))
    sources = [tiny_tree / "voc/ImageSets/Main/train.txt", tiny_tree / "coco/instances.json"]
    words = ["stylize", *sources, "--generator", tmp_path / "gan/generators.pth", "--out", tmp_path / "twins"]
    assert main(list(map(str, words))) == 0
    twins = "train_dataloader.dataset.twins.paintings"
    options = {f"{twins}.type": "FolderTwins", f"{twins}.path": tmp_path / "twins", "model.v2l.checkpoint": tiny.MAPPER}
    assert tiny.command("train", tiny.ART, "--work-dir", tmp_path / "detector", options=options) == 0
    assert any(step.get("loss_region", 0) > 0 for step in tiny.logged_steps(tmp_path / "detector"))
    assert "paintings" in json.loads((tmp_path / "detector/metrics.json").read_text())


def test_training_lowers_the_cycle_loss(art, tmp_path):
    options = ["train_cfg.max_iters=30", "optim_wrapper.optimizer.lr=0.004", "default_hooks.checkpoint.interval=30"]
    assert train(CLIPART, tmp_path / "run", options=options) == 0
    losses = [step["loss_cycle"] for step in tiny.logged_steps(tmp_path / "run")]
    assert np.mean(losses[-5:]) < 0.75 * np.mean(losses[:5])


@pytest.mark.parametrize("processes", [1, 2])
def test_a_resumed_run_ends_with_the_same_bits(processes, art, tmp_path):
    def run(work, *flags):
        if processes == 1:
            assert train(CLIPART, work, "--precision", "fp32", *flags) == 0
        else:
            words = [tiny.ROOT / "tools/dist_train.sh", CLIPART, 2, "--work-dir", work, "--precision", "fp32"]
            tiny.spawn(*words, *flags, *TINY, PORT=tiny.free_port())
        return checkpoints.load(work / "iter_6.pth")["state_dict"]

    unbroken = run(tmp_path / "unbroken")
    (tmp_path / "resumed").mkdir()
    halfway = shutil.copy(tmp_path / "unbroken/iter_3.pth", tmp_path / "resumed")
    resumed = run(tmp_path / "resumed", "--resume")
    assert [step["step"] for step in tiny.logged_steps(tmp_path / "resumed")] == [4, 5, 6]
    torch.testing.assert_close(resumed, unbroken, rtol=0, atol=0)
    pool = "labelled.pool.pictures"
    assert not torch.equal(torch.load(halfway)["state_dict"][pool], unbroken[pool])


def test_a_run_replaces_a_trial_but_is_neither_overwritten_nor_resumed_with_other_settings(art, tmp_path, capsys):
    work = tmp_path / "run"
    assert train(CLIPART, work, "--trial") == 0
    assert [path.name for path in checkpoints.in_folder(work)] == ["iter_2.pth"]
    assert train(CLIPART, work) == 0
    assert train(CLIPART, work) == 1
    assert "holds another run" in capsys.readouterr().err
    assert train(CLIPART, work, "--resume", options=["model.cycle_weight=3"]) == 1
    assert "model.cycle_weight is 3" in capsys.readouterr().err


def test_splitting_a_step_is_refused(tmp_path, capsys):
    assert train(CLIPART, tmp_path, options=["train_cfg.images_per_pass=1"]) == 1
    assert "is for detectors" in capsys.readouterr().err


def test_one_message_names_all_missing_data(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("CDDMSL_DATA", str(tmp_path))
    assert train(CLIPART, tmp_path / "run") == 1
    message = capsys.readouterr().err
    assert all(part in message for part in ("VOC2007", "VOC2012", "clipart/ImageSets/Main/train.txt", "CDDMSL_DATA"))


@pytest.mark.parametrize("complaint", ["same picture as the test image", "not an image"])
def test_a_test_picture_or_a_damaged_one_is_refused_before_training(complaint, art, tmp_path, capsys):
    trained, *_, tested = sorted((art / "clipart/JPEGImages").iterdir())
    trained.write_bytes(tested.read_bytes() if "test" in complaint else b"")
    assert train(CLIPART, tmp_path / "run") == 1
    message = capsys.readouterr().err
    assert complaint in message and str(trained) in message


def test_items_are_rgb_crops_that_follow_from_their_key(tmp_path):
    layouts.write(tmp_path / "blue/sky.png", np.full((30, 50, 3), (255, 0, 0), np.uint8))
    layouts.write_folder(tmp_path / "noise", layouts.pictures(3))
    blue, noise = ({name: {"path": str(tmp_path / name)}} for name in ("blue", "noise"))
    dataset = UnpairedDataset(blue, noise, load_size=40, crop_size=32)
    item = dataset[Draw(0, 5, 0)]
    assert torch.equal(item["labelled"], torch.tensor([-1.0, -1, 1]).view(3, 1, 1).expand(3, 32, 32))
    torch.testing.assert_close(dataset[Draw(0, 5, 0)], item, rtol=0, atol=0)
    assert not torch.equal(dataset[Draw(0, 6, 0)]["unlabelled"], item["unlabelled"])
