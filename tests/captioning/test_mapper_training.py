import pytest
import torch
from transformers import AutoTokenizer, GPT2LMHeadModel

import layouts
import tiny
from cddmsl.captioning import embeddings
from cddmsl.captioning.clipcap import ClipCap
from cddmsl.datasets.images import list_images


def test_the_loss_is_transformers_own_on_the_caption_tokens(data):
    model = ClipCap(24, tiny.WIDTH, 2, 3, 1, str(data / "gpt2"), "fp32")
    model.init_weights()
    gpt2, tokenizer = GPT2LMHeadModel.from_pretrained(data / "gpt2"), AutoTokenizer.from_pretrained(data / "gpt2")
    images, captions = torch.randn(2, 24), ["A car.", "A picture of a person and more."]

    expected = []
    for image, caption in zip(images, captions, strict=True):
        tokens = torch.tensor([tokenizer(caption)["input_ids"]])
        inputs = torch.cat([model.mapper(image[None]), gpt2.transformer.wte(tokens)], 1)
        labels = torch.cat([torch.full((1, 3), -100), tokens], 1)
        expected += [gpt2(inputs_embeds=inputs, labels=labels).loss.item()] * tokens.shape[1]
    assert model(list(images), captions)["loss_caption"].item() == pytest.approx(sum(expected) / len(expected), 1e-5)
    assert all(name.startswith("mapper.") for name, _ in model.named_parameters())


def test_a_mapper_from_labels_learns_from_the_image_and_trains_a_detector(data, tmp_path):
    pictures = layouts.pictures(41, seed=20)
    for number, picture in enumerate(pictures):
        picture.pixels[..., number % 3] = 255
        picture.boxes = [picture.boxes[0]._replace(name=("person", "car", "bus")[number % 3])]
    labels = layouts.write_coco(tmp_path / "set", pictures)
    options = {"model.classes": ["person", "car", "bus"], "mapper.optim_wrapper.optimizer.lr": 0.01}
    options |= {"train_dataloader.dataset.labelled.voc": None, "train_dataloader.dataset.labelled.coco.path": labels}
    out = tmp_path / "own.pth"
    words = ["--captions", "labels", "--iters", 80, "--out", out, "--work-dir", tmp_path / "run"]
    assert tiny.command("train-mapper", tiny.ART, *words, options=options) == 0

    meta = torch.load(out, weights_only=True)["meta"]
    assert meta["right_image"] < meta["wrong_image"] - 0.01
    assert tiny.command("train-mapper", tiny.ART, *words, options=options) == 1
    options["model.v2l.checkpoint"] = out
    assert tiny.command("train", tiny.ART, "--work-dir", tmp_path / "run", options=options) == 0


def test_embeddings_are_cached_until_a_picture_or_the_encoder_changes(data, tmp_path, monkeypatch):
    layouts.write_folder(tmp_path, layouts.pictures(3))
    model, images, decoded, decode = tiny.model(), list_images(tmp_path), [], embeddings.decode
    monkeypatch.setattr(embeddings, "decode", lambda path: decoded.append(path) or decode(path))

    first = embeddings.embed_images(model, images, 0)
    assert torch.equal(embeddings.embed_images(model, images, 0), first)
    assert decoded == images
    layouts.write(images[1], layouts.pictures(1, seed=1)[0].pixels)
    second = embeddings.embed_images(model, images, 0)
    assert (second != first).any(1).tolist() == [False, True, False]
    model.detector.backbone.attnpool.c_proj.bias.data += 1
    torch.testing.assert_close(embeddings.embed_images(model, images, 0), second + 1)


def test_runs_share_a_mapper_until_its_settings_or_captions_change(data, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def trains_a_mapper(name, **options):
        options |= {"score_start": False, "train_cfg.burn_in_iters": 0, "train_cfg.max_iters": 1}
        assert tiny.command("train", tiny.ART, "--work-dir", tmp_path / name, options=options) == 0
        assert capsys.readouterr().out.count("Test domain voc") == 1
        return (tmp_path / name / "mapper").exists()

    assert trains_a_mapper("first")
    assert not trains_a_mapper("second")
    for file in ("mapper.pth", "iter_1.pth"):
        first, second = (torch.load(tmp_path / name / file)["state_dict"] for name in ("first", "second"))
        torch.testing.assert_close(first, second, rtol=0, atol=0)
    next(tmp_path.glob("cache/cddmsl/mappers/*")).write_bytes(b"damaged")
    assert trains_a_mapper("damaged")
    assert trains_a_mapper("longer", **{"mapper.train_cfg.max_iters": 4})
    assert trains_a_mapper("labels", **{"mapper.captions.path": "labels"})
