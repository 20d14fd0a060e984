import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmengine.structures import InstanceData
from transformers import GPT2LMHeadModel

import tiny
from cddmsl.models.detectors.faster_rcnn.box_heads import focal_loss
from cddmsl.models.objectives.base import Sizes
from cddmsl.models.objectives.contrastive import ContrastiveHead
from cddmsl.models.views import Part, centre_square

ENCODER = {"layer2", "layer3", "layer4", "attnpool"}


def equation_1(sources, twins, temperature):
    total = 0
    for i, source in enumerate(sources):
        scores = [math.exp(source @ t / np.linalg.norm(source) / np.linalg.norm(t) / temperature) for t in twins]
        total -= math.log(scores[i] / sum(scores))
    return total / len(sources)


@given(st.integers(1, 6), st.sampled_from([0.1, 1.0]), st.booleans(), st.integers(0, 99))
def test_info_nce_is_the_papers_equation(rows, temperature, symmetric, seed):
    torch.manual_seed(seed)
    head = ContrastiveHead(Sizes(8, 0), temperature=temperature, symmetric=symmetric).requires_grad_(False)
    sources, twins = torch.randn(2, rows, 8)
    one, other = head.projector(sources).numpy(), head.projector(twins).numpy()
    expected = equation_1(one, other, temperature)
    if symmetric:
        expected = (expected + equation_1(other, one, temperature)) / 2
    assert head.batch_loss("loss_image", head.project(sources, twins)).item() == pytest.approx(expected, abs=1e-5)


def test_info_nce_of_no_rows_is_zero():
    assert ContrastiveHead(Sizes(8, 0)).batch_loss("loss_region", torch.zeros(0, 512)) == 0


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
    model = tiny.model()
    model.detector.backbone.layer2[0].conv1.weight.data *= 1.5
    found = losses(model)
    assert moved_by(found["loss_image"], model) == moved_by(found["loss_region"], model) == ENCODER | {"contrastive"}
    assert moved_by(found["loss_distill"], model) == moved_by(found["loss_cls"], model) == ENCODER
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
    model = tiny.model(tiny.ROOT / "configs/dva_city_foggy.py")
    assert model.objectives.contrastive.projector[0].in_features == tiny.BACKBONE["embed_dim"]
    batch = model.data_preprocessor(tiny.batch(), True)
    pairs, head = (
        model.views(batch["inputs"], batch["data_samples"], batch["twins"]).labelled,
        model.objectives.contrastive,
    )
    one, other = (head.projector(model.detector.backbone.embed(view)).detach().numpy() for view in pairs.squares)
    expected = (equation_1(one, other, 1) + equation_1(other, one, 1)) / 2
    assert losses(model)["loss_image"].item() == pytest.approx(expected, abs=1e-5)
    assert moved_by(losses(model)["loss_region"], model) == ENCODER | {"contrastive"}


def test_reverse_pairs_join_the_contrastive_terms_alone(data):
    model, batch = tiny.model(), tiny.batch()
    model.detector.backbone.layer3[0].conv2.weight.data *= 1.5
    before, after = losses(model), losses(model, batch=batch | {"unlabelled": tiny.batch(((70, 64), (64, 64)), 0)})
    assert {name for name in before if not torch.isclose(before[name], after[name])} == {"loss_image", "loss_region"}


def test_caption_pl_is_gpt2s_loss_on_its_own_greedy_captions(data):
    model = tiny.model(tiny.ROOT / "configs/caption_pl_city_foggy.py", **{"model.regions_per_image": 2})
    gpt2, language = GPT2LMHeadModel.from_pretrained(data / "gpt2"), model.objectives.captions.language
    batch = model.data_preprocessor(tiny.batch(), True)
    views = model.views(batch["inputs"], batch["data_samples"], batch["twins"])
    # The random GPT-2 writes no full stop, so a token from the middle of one caption stands in for it.
    language._full_stops = language.greedy(model.v2l.mapper(views.embedding(Part.IMAGE)))[0, 4:5]

    def expected(source, twin):
        values = []
        for one, other in zip(*(model.v2l.mapper(views.embedding(p))[:, None] for p in (source, twin)), strict=True):
            stop = language._full_stops.item()
            tokens = gpt2.generate(inputs_embeds=one, max_new_tokens=40, do_sample=False, eos_token_id=stop)
            labels = torch.cat([torch.full(other.shape[:2], -100), tokens], 1)
            values.append(gpt2(inputs_embeds=torch.cat([other, gpt2.transformer.wte(tokens)], 1), labels=labels).loss)
        return pytest.approx(torch.stack(values).mean().item(), rel=1e-4)

    found = losses(model)
    assert found["loss_caption_image"].item() == expected(Part.IMAGE, Part.TWIN_IMAGE)
    assert found["loss_caption_region"].item() == expected(Part.REGIONS, Part.TWIN_REGIONS)
    assert moved_by(found["loss_caption_image"], model) == moved_by(found["loss_caption_region"], model) == ENCODER
    assert not any(parameter.requires_grad for parameter in language.gpt2.parameters())


@pytest.fixture
def adaptive(data):
    """Adaptive MT with a teacher that differs from its student, and a batch with unlabelled pairs."""
    model = tiny.model(tiny.ROOT / "configs/adaptive_mt_city_foggy.py")
    model.teacher.load_state_dict(model.detector.state_dict())
    model.teacher.roi_head.classifier.bias.data[2] = 3
    batch = tiny.batch() | {"unlabelled": tiny.batch(((70, 64), (64, 90)), 0)}
    return model, batch


def test_pseudo_labels_are_the_teachers_confident_boxes_learned_on_the_twin(adaptive):
    model, batch = adaptive
    unlabelled = model.data_preprocessor(batch, True)["unlabelled"]
    samples = unlabelled["data_samples"]
    with torch.no_grad():
        detections = model.teacher.predict(model.teacher.features(unlabelled["inputs"]), samples, 0.05)
    # The threshold must keep some of each image's detections and drop others.
    score_thr = min(own.scores.max().item() for own in detections) - 1e-3
    model.objectives.pseudo_labels.score_thr = score_thr
    found = losses(model, batch=batch)
    for sample, own in zip(samples, detections, strict=True):
        sure = own.scores > score_thr
        assert 0 < sure.sum() < len(sure)
        sample.gt_instances = InstanceData(bboxes=own.bboxes[sure], labels=own.labels[sure])
    supervised = losses(
        model,
        joint=False,
        batch=batch["unlabelled"] | {"inputs": batch["unlabelled"]["twins"], "data_samples": samples},
    )

    assert {name for name in found if "pseudo" in name} == {"loss_cls_pseudo", "loss_rpn_cls_pseudo"}
    assert (found["loss_cls_pseudo"], found["loss_rpn_cls_pseudo"]) == (
        supervised["loss_cls"],
        supervised["loss_rpn_cls"],
    )
    pseudo = found["loss_cls_pseudo"] + found["loss_rpn_cls_pseudo"]
    assert moved_by(pseudo, model) == {"layer2", "layer3", "layer4", "rpn_head", "roi_head"}
    assert model.detector.roi_head.box.weight.grad is None or not model.detector.roi_head.box.weight.grad.any()
    assert not any(parameter.requires_grad for parameter in model.teacher.parameters())


def test_the_encoder_gets_the_opposite_of_the_discriminators_gradient(adaptive):
    model, batch = adaptive
    found, layers = losses(model, batch=batch)["loss_domain"], model.objectives.domains.layers
    ready = model.data_preprocessor(batch, True)
    source, target = (
        layers(model.detector.backbone(part["inputs"])[0]).sigmoid() for part in (ready, ready["unlabelled"])
    )
    expected = -0.1 * ((1 - source).log().mean() + target.log().mean())
    assert found.item() == pytest.approx(expected.item(), rel=1e-5)

    weights = (layers[0].weight, model.detector.backbone.layer3[0].conv1.weight)
    ours, plain = (torch.autograd.grad(loss, weights, retain_graph=True) for loss in (found, expected))
    assert tiny.relative_error(ours[0], plain[0]) < 1e-4
    assert tiny.relative_error(ours[1], -plain[1]) < 1e-4
    assert moved_by(found, model) == {"layer2", "layer3", "domains"}
