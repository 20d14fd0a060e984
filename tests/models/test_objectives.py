import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import tiny
from cddmsl.models.objectives.contrastive import ContrastiveHead
from cddmsl.models.text_classifier import focal_loss
from cddmsl.models.views import centre_square


def equation_1(sources, twins, temperature):
    total = 0
    for i, source in enumerate(sources):
        scores = [math.exp(source @ t / np.linalg.norm(source) / np.linalg.norm(t) / temperature) for t in twins]
        total -= math.log(scores[i] / sum(scores))
    return total / len(sources)


@given(st.integers(1, 6), st.sampled_from([0.1, 1.0]), st.booleans(), st.integers(0, 99))
def test_info_nce_is_the_papers_equation(rows, temperature, symmetric, seed):
    torch.manual_seed(seed)
    head = ContrastiveHead(8, temperature=temperature, symmetric=symmetric).requires_grad_(False)
    sources, twins = torch.randn(2, rows, 8)
    one, other = head.projector(sources).numpy(), head.projector(twins).numpy()
    expected = equation_1(one, other, temperature)
    if symmetric:
        expected = (expected + equation_1(other, one, temperature)) / 2
    assert head.info_nce(sources, twins).item() == pytest.approx(expected, abs=1e-5)


def test_info_nce_of_no_rows_is_zero():
    assert ContrastiveHead(8).info_nce(torch.zeros(0, 8), torch.zeros(0, 8)) == 0


def test_focal_loss_by_hand():
    logits = torch.tensor([[0.6, 0.3, 0.1], [0.25, 0.25, 0.5]]).log()
    expected = (-math.log(0.6) * 0.4**0.5 - 0.2 * math.log(0.5) * 0.5**0.5) / 2
    assert focal_loss(logits, torch.tensor([0, 2]), 0.5, 0.2).item() == pytest.approx(expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("margin", [17, 100, -100])
def test_focal_gradient_is_finite_at_large_margins(margin, dtype):
    logits = torch.tensor([[margin, 0, 0]], dtype=dtype, requires_grad=True)
    focal_loss(logits, torch.tensor([0]), 0.5, 0.2).backward()
    assert logits.grad.isfinite().all()


def test_centre_square_takes_the_middle():
    image = torch.zeros(3, 40, 100)
    image[:, :, 30:70] = 1
    torch.testing.assert_close(centre_square(image, 16), torch.ones(3, 16, 16))


def losses(model, joint=True, batch=None):
    model.train().joint = joint
    torch.manual_seed(0)
    return model(**model.data_preprocessor(batch or tiny.batch(), True), mode="loss")


def moved_by(loss, model):
    model.zero_grad()
    loss.backward(retain_graph=True)
    names = [
        name for name, parameter in model.named_parameters() if parameter.grad is not None and parameter.grad.any()
    ]
    return {name.split(".")[2 if "backbone" in name else 1] for name in names}


def test_what_each_loss_moves(data):
    model, encoder = tiny.model(), {"layer2", "layer3", "layer4", "attnpool"}
    model.detector.backbone.layer2[0].conv1.weight.data *= 1.5
    found = losses(model)
    assert moved_by(found["loss_image"], model) == moved_by(found["loss_region"], model) == encoder | {"contrastive"}
    assert moved_by(found["loss_distill"], model) == moved_by(found["loss_cls"], model) == encoder
    assert moved_by(found["loss_rpn_cls"], model) == {"layer2", "layer3", "rpn_head"}
    assert not any(p.requires_grad for part in (model.v2l.mapper, model._initial[0]) for p in part.parameters())
    assert {name.split(".")[0] for name in model.state_dict()} == {"detector", "objectives"}


def test_the_small_data_recipe_leaves_clip_alone_in_burn_in(data):
    model = tiny.model(tiny.ART)
    assert moved_by(sum(losses(model, joint=False).values()), model) == {"rpn_head", "roi_head"}
    assert {"layer2", "layer3", "layer4"} < moved_by(sum(losses(model).values()), model)


def test_distillation_is_against_the_initial_encoder(data):
    model, untouched = tiny.model(), tiny.model()
    assert losses(model)["loss_distill"] < 1e-5
    model.detector.backbone.layer3[0].conv2.weight.data *= 1.5

    images = [
        model.data_preprocessor({"inputs": [x], "data_samples": None})["inputs"][0] for x in tiny.batch()["inputs"]
    ]
    squares = torch.stack([centre_square(image, 64) for image in images])  # Each alone, so without batch padding.
    now, then = (m.v2l.mapper(m.detector.backbone.embed(squares))[:, -1] for m in (model, untouched))
    assert losses(model)["loss_distill"].item() == pytest.approx((now - then).abs().mean().item(), rel=1e-4)


def test_the_detection_loss_never_sees_the_twin(data):
    model, batch = tiny.model(), tiny.batch()
    before = losses(model, batch=batch)
    after = losses(model, batch=batch | {"twins": [twin // 3 for twin in batch["twins"]]})
    assert {name for name in before if before[name] != after[name]} == {"loss_image", "loss_region"}


@pytest.mark.parametrize("config", [tiny.CITY, tiny.ART])
def test_images_without_objects_give_the_same_finite_losses(config, data):
    model = tiny.model(config)
    found = losses(model, batch=tiny.batch(boxes=0))
    assert set(found) == set(losses(model))
    assert all(loss.isfinite() for loss in found.values())
    assert found["loss_bbox"] == 0


def test_without_v2l_the_objectives_take_the_visual_embeddings(data):
    model = tiny.model(**{"model.v2l": None, "model.objectives.distillation": None})
    assert model.objectives.contrastive.projector[0].in_features == tiny.BACKBONE["embed_dim"]
    assert {"loss_image", "loss_region"} == set(losses(model)) - set(losses(model, joint=False))
