import open_clip
import pytest
import safetensors.torch
import torch

import tiny
from cddmsl.common.errors import InputError
from cddmsl.models.detectors.faster_rcnn import class_embeddings, encoder_weights
from cddmsl.models.detectors.faster_rcnn.backbone import CLIPResNet
from cddmsl.models.language import mapper_weights


@pytest.fixture
def saved(tmp_path):
    def save(content):
        torch.save(content, tmp_path / "weights.pth")
        return tmp_path / "weights.pth"

    return save


def load(path, **size):
    backbone = CLIPResNet(**tiny.BACKBONE | size)
    encoder_weights.load_image_tower(backbone, encoder_weights.read(str(path))[0])
    return backbone


def test_regionclip_and_open_clip_files_give_the_student(saved, tmp_path):
    stock, images = tiny.clip_resnet(**tiny.BACKBONE), torch.randn(1, 3, 64, 64)
    hub_file = tmp_path / "clip.safetensors"
    safetensors.torch.save_file({f"visual.{k}": v for k, v in stock.state_dict().items()}, hub_file)
    for path in (saved(tiny.regionclip()), hub_file):
        assert tiny.relative_error(load(path).embed(images), stock(images)) < 1e-5


@pytest.mark.parametrize("key", ["layer3.0.bn2.running_var", "layer4.0.downsample.0.weight", "attnpool.c_proj.bias"])
def test_a_missing_tensor_is_named(key, saved):
    content = tiny.regionclip()
    del content["model"][f"backbone.{key}"]
    with pytest.raises(InputError, match=rf"weights\.pth.* backbone\.{key}"):
        load(saved(content))


@pytest.mark.parametrize(("size", "cause"), [({"width": 16}, r"is \(4, 3, 3, 3\)"), ({"depths": [1] * 4}, "layer4.1")])
def test_another_architecture_is_refused(size, cause, saved):
    with pytest.raises(InputError, match=cause):
        load(saved(tiny.regionclip()), **size)


@pytest.mark.parametrize("length", [0, 10, 5000])
def test_a_cut_off_file_is_named(length, saved):
    path = saved(tiny.regionclip())
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match=r"weights\.pth"):
        load(path)


def test_a_file_with_objects_is_refused(saved, tmp_path):
    with pytest.raises(InputError, match=r"weights\.pth.*UnpicklingError"):
        load(saved({"model": {}, "path": tmp_path}))


def test_class_embeddings_are_the_mean_over_templates(saved):
    names = ["car", "potted plant"]
    found = class_embeddings.embed_names(
        names, encoder_weights.read(str(saved(tiny.regionclip())))[1], torch.device("cpu")
    )
    prompts = [
        open_clip.tokenize([template(name) for template in open_clip.OPENAI_IMAGENET_TEMPLATES]) for name in names
    ]
    tower = tiny.text_tower()
    assert tiny.relative_error(found, torch.stack([tower(tokens).mean(0) for tokens in prompts])) < 1e-5


def test_a_supplied_matrix_must_fit(saved):
    assert class_embeddings.read_matrix(str(saved(torch.ones(24))), 1, 24).shape == (1, 24)
    with pytest.raises(InputError, match=r"\(3, 512\).*\(3, 1024\)"):
        class_embeddings.read_matrix(str(saved(torch.ones(3, 512))), 3, 1024)


def test_clipcaps_mapper_is_a_pre_norm_transformer(saved):
    published = tiny.prefixed("", {k.removeprefix("clip_project."): v for k, v in tiny.clipcap().items()})
    embeddings, width = torch.randn(5, 24), tiny.WIDTH
    image = (embeddings @ published["linear.weight"].T + published["linear.bias"]).view(5, 3, width)
    tokens = torch.cat([image, published["prefix_const"].expand(5, -1, -1)], 1)
    renamed = {"self_attn.out_proj": "attn.project", "linear1": "mlp.fc1", "linear2": "mlp.fc2"}
    for at in ("transformer.layers.0.", "transformer.layers.1."):
        layer = torch.nn.TransformerEncoderLayer(width, 8, 2 * width, 0, batch_first=True, norm_first=True)
        projections = [published[f"{at}attn.to_{part}.weight"] for part in ("queries", "keys_values")]
        state = {"self_attn.in_proj_weight": torch.cat(projections), "self_attn.in_proj_bias": torch.zeros(3 * width)}
        for key in layer.state_dict().keys() - state.keys():
            module, _, part = key.rpartition(".")
            state[key] = published[f"{at}{renamed.get(module, module)}.{part}"]
        layer.load_state_dict(state)
        tokens = layer(tokens)

    mapper = mapper_weights.read(saved(tiny.clipcap()), 24, "any encoder")
    assert tiny.relative_error(mapper(embeddings), tokens[:, 3:]) < 1e-5
    assert tiny.relative_error(mapper(embeddings, last=1), tokens[:, -1:]) < 1e-5


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (
            {k: v for k, v in tiny.clipcap().items() if "1.mlp.fc2.bias" not in k},
            "clip_project.transformer.layers.1",
        ),
        (tiny.clipcap(embed_dim=512), "512 values.*train-mapper"),
        ({"clip_project.model.0.weight": torch.ones(1)}, "MLP mapper"),
        ({"state_dict": tiny.clipcap(), "meta": {"encoder": "another"}}, "another encoder"),
    ],
)
def test_a_mapper_that_does_not_fit_is_refused(content, cause, saved):
    with pytest.raises(InputError, match=cause):
        mapper_weights.read(saved(content), 24, "this one")
