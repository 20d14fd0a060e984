import json

import torch
from transformers import AutoTokenizer, GPT2LMHeadModel

import layouts
import tiny
from cddmsl.cli.main import main
from cddmsl.models.language import mapper_weights
from cddmsl.models.views import centre_square
from cddmsl.prediction.predictor import Predictor

PIXELS = layouts.pictures(1, size=(72, 48))[0].pixels


def caption(data, *words):
    words = [*words, "--language-model", data / "gpt2", "--precision", "fp32", "--json"]
    return main(["caption", *map(str, words)])


def test_two_checkpoints_caption_an_image_and_a_region_side_by_side(data, trained, tmp_path, capsys):
    layouts.write(image := tmp_path / "a.png", PIXELS)
    changed = torch.load(trained / "detector.pth")
    changed["state_dict"]["detector.backbone.attnpool.c_proj.weight"] *= -3
    torch.save(changed, other := tmp_path / "other.pth")
    capsys.readouterr()
    assert caption(data, trained / "detector.pth", image, "--beside", other, "--box", 4, 6, 40, 30) == 0
    whole, region = map(json.loads, capsys.readouterr().out.splitlines())

    gpt2, tokenizer = GPT2LMHeadModel.from_pretrained(data / "gpt2"), AutoTokenizer.from_pretrained(data / "gpt2")
    expected = []
    for file in (trained / "detector.pth", other):
        model = Predictor(file, precision="fp32").model
        pixels = model.data_preprocessor({"inputs": [torch.from_numpy(PIXELS).permute(2, 0, 1)], "data_samples": None})
        embedding = model.detector.backbone.embed(centre_square(pixels["inputs"][0], 64)[None])
        stops = [tokenizer(stop)["input_ids"][-1] for stop in (".", " .")]
        prefix = mapper_weights.read(data / tiny.MAPPER, 24)(embedding)
        expected.append(tokenizer.decode(gpt2.generate(inputs_embeds=prefix, max_new_tokens=40, eos_token_id=stops)[0]))
    assert whole == {"image": str(image), "box": None, "captions": [text.strip() for text in expected]}
    assert expected[0] != expected[1]
    assert (region["box"], len(region["captions"])) == ([4, 6, 40, 30], 2)


def test_a_region_is_given_in_the_pictures_own_pixels(trained):
    predictor = Predictor(trained / "detector.pth", precision="fp32")
    doubled = predictor.batch(PIXELS)["inputs"][0].permute(1, 2, 0).contiguous().numpy()
    assert doubled.shape == (96, 144, 3)
    torch.testing.assert_close(
        predictor.embed(PIXELS, [[4, 6, 40, 30]])[1], predictor.embed(doubled, [[8, 12, 80, 60]])[1]
    )


def test_without_a_mapper_it_says_how_to_name_one(trained, tmp_path, capsys):
    assert caption(tmp_path, trained / "detector.pth", tmp_path) == 1
    assert "--mapper" in capsys.readouterr().err
