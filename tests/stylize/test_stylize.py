import re
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image
from torch import nn

import layouts
from cddmsl.cli.main import main
from cddmsl.common import checkpoints
from cddmsl.datasets.images import decode, image_size, list_images
from cddmsl.datasets.twins import FolderTwins
from cddmsl.stylize.cyclegan import CycleGAN
from stylize import plain_cyclegan as plain


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    plain.save(plain.generator(), "G.pth")
    layouts.write_folder(tmp_path / "photos", layouts.pictures(3), ".png")
    layouts.write_folder(tmp_path / "styles", layouts.pictures(5, [f"class {n}" for n in range(10)], seed=1))
    return tmp_path


def stylize(words):
    return main(["stylize", *words.split()])


def contents(folder):
    return {path.name: path.read_bytes() for path in list_images(folder)}


def assert_twins_are_those_of(model, folder):
    for source in list_images(folder / "photos"):
        rgb = torch.tensor(np.array(Image.open(source))).permute(2, 0, 1)[None] / 255
        expected = (model.eval()(rgb * 2 - 1)[0].permute(1, 2, 0).detach().numpy() + 1) / 2 * 255
        # Half a level is rounding.
        assert np.abs(np.array(Image.open(folder / "out" / source.name)) - expected).max() < 0.52
        assert expected.std() > 2


@pytest.mark.parametrize(
    ("architecture", "saving"),
    [
        (dict(blocks=9), {}),
        (dict(blocks=6, width=8), dict(prefix="module.")),
        (dict(dropout=True), {}),
        ({}, dict(old_statistics=True)),
        (dict(dropout=True), dict(old_statistics=True)),
        (dict(norm=nn.BatchNorm2d), {}),
        (dict(norm=nn.BatchNorm2d, dropout=True), dict(prefix="module.")),
    ],
)
def test_an_original_generator_gives_the_pixels_of_a_plain_reimplementation(architecture, saving, folder):
    model = plain.generator(**architecture)
    plain.save(model, "G.pth", **saving)
    assert stylize("photos --generator G.pth --precision fp32 --out out") == 0
    assert_twins_are_those_of(model, folder)


@pytest.mark.parametrize(("flag", "look"), [("", "unlabelled"), ("--reverse", "labelled")])
def test_a_checkpoint_gives_either_direction(flag, look, folder):
    cyclegan, model = CycleGAN(32, dict(width=4, blocks=2), dict(width=4)), plain.generator()
    getattr(cyclegan, look).generator.model.load_state_dict(model.state_dict())
    checkpoints.save(folder / "iter_1.pth", cyclegan.state_dict(), {})
    assert stylize(f"photos --generator iter_1.pth --precision fp32 --out out {flag}") == 0
    assert_twins_are_those_of(model, folder)


@pytest.mark.parametrize("look", ["--generator G.pth", "--generator G.pth --max-side 20", "--style styles"])
def test_twins_have_the_displayed_size_and_namesakes_pair_with_their_own(look, folder):
    shapes = {"x.png": (37, 51), "a/x.jpg": (1, 1), "b/x.JPG": (2, 67), "b/c/x.y.bmp": (33, 6)}
    for name, shape in shapes.items():
        layouts.write(folder / "photos" / name, np.random.default_rng(0).integers(0, 256, shape, np.uint8))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (45, 22)).save(folder / "photos/turned.jpg", exif=exif)
    assert stylize(f"photos {look} --out out") == 0

    records = [SimpleNamespace(image=image, size=image_size(image)) for image in list_images(folder / "photos")]
    twins = FolderTwins(str(folder / "out"))
    twins.prepare([(record, True) for record in records])
    assert [decode(twin, exif=False).shape[1::-1] for twin in twins.images] == [record.size for record in records]
    assert image_size(folder / "out/photos/turned.jpg") == (22, 45)


@pytest.mark.parametrize("look", ["--generator G.pth", "--style styles"])
def test_a_rerun_writes_only_what_is_missing_with_the_same_bytes(look, folder, capsys):
    assert stylize(f"photos {look} --out photos/out") == 0
    before = contents(folder / "photos/out")
    list_images(folder / "photos/out")[-1].unlink()
    assert stylize(f"photos {look} --out photos/out") == 0
    assert re.search(r"\b1 twins.*\b2 were", capsys.readouterr().out)
    assert contents(folder / "photos/out") == before
    assert all(twin != (folder / "photos" / name).read_bytes() for name, twin in before.items())


@pytest.mark.parametrize(
    ("first", "second", "complaint"),
    [
        ("--generator G.pth", "photos --generator other.pth", "generator was"),
        ("--generator G.pth", "photos --generator G.pth --max-side 50", "max_side was None and is now 50"),
        ("--generator G.pth", "styles --generator G.pth", "lies elsewhere"),
        ("--style styles", "photos --style photos", "style was"),
        ("--style styles", "photos --style styles --stylisers colour", "stylisers was"),
    ],
)
def test_twins_that_were_made_another_way_are_not_added_to(first, second, complaint, folder, capsys):
    plain.save(plain.generator(), "other.pth")
    assert stylize(f"photos {first} --out out") == 0
    before = contents(folder / "out")
    assert stylize(f"{second} --out out") == 1
    assert complaint in capsys.readouterr().err
    assert contents(folder / "out") == before


def test_a_folder_with_only_its_record_is_continued_and_keeps_edited_twins(folder):
    assert stylize("photos --style styles --out out") == 0
    for hidden in folder.glob("out/.*"):
        hidden.unlink()
    edited, _, lost = list_images(folder / "out")
    layouts.write(edited, np.zeros((8, 8, 3), np.uint8))
    before = contents(folder / "out")
    lost.unlink()
    assert stylize("photos --style styles --stylisers detail --out out") == 1 and not lost.exists()
    assert stylize("photos --style styles --out out") == 0
    assert contents(folder / "out") == before


def test_bad_pictures_are_named_and_lose_nothing_else(folder, capsys):
    layouts.write(folder / "photos/broken.jpg", "no picture")
    for name in ("twice.jpg", "twice.png"):
        layouts.write(folder / "photos" / name, np.zeros((8, 8, 3), np.uint8))
    assert stylize("photos --generator G.pth --out out") == 1
    message = capsys.readouterr().err
    assert "broken.jpg: is empty, damaged" in message and "twice.png would share one twin" in message
    assert len(list_images(folder / "out")) == 3


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("photos --generator G.pth --out photos", "lie in the output folder"),
        ("photos --style styles --out styles", "lie in the output folder"),
        ("photos --generator G.pth --out styles", "no readable twins.json"),
        ("absent --generator G.pth --out out", "absent: is missing"),
        ("photos --generator absent.pth --out out", "does not exist"),
        ("photos --generator D.pth --out out", "holds no ResNet generator"),
        ("photos --generator partial.pth --out out", "lacks model.4.bias"),
        ("photos --generator extra.pth --out out", "has model.40.weight"),
        ("photos --generator nan.pth --out out", "not finite"),
        ("photos --generator G.pth --reverse --out out", "one direction only"),
        ("photos --style styles --reverse --out out", "go with --generator"),
        ("photos --generator G.pth --stylisers colour --out out", "goes with --style"),
        ("photos --generator G.pth --max-side 0 --out out", "number of pixels"),
    ],
)
def test_mistakes_are_explained_and_change_no_picture(words, complaint, folder, capsys):
    tensors = torch.load("G.pth")
    plain.save(plain.discriminator(), "D.pth")
    torch.save({name: tensor for name, tensor in tensors.items() if name != "model.4.bias"}, "partial.pth")
    torch.save(tensors | {"model.40.weight": torch.ones(1)}, "extra.pth")
    torch.save(tensors | {"model.4.bias": torch.full((8,), torch.nan)}, "nan.pth")
    before = contents(folder)
    assert stylize(words) == 1
    assert complaint in capsys.readouterr().err
    assert contents(folder) == before
