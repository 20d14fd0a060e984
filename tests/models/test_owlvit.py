"""Our OWL-ViT against transformers' own, and its loss against values worked by hand."""

import json
import math
import shutil
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from mmcv.transforms import Compose
from mmdet.apis import DetInferencer, inference_detector, init_detector
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from PIL import Image
from transformers import AutoModelForZeroShotObjectDetection, AutoTokenizer, OwlViTProcessor

import layouts
import tiny
from cddmsl import Predictor
from cddmsl.common.errors import InputError
from cddmsl.common.precision import autocast
from cddmsl.experiment.settings import read_config, resolve_config
from cddmsl.models.detectors.owlvit import weights
from cddmsl.models.ops.attention import vit_attention
from cddmsl.models.ops.weight_cache import KeptLinear

CLASSES = ["cat", "traffic light", "car"]
QUERIES = [f"a photo of a {name}" for name in CLASSES]
DEFAULT_RECIPE = tiny.ROOT / "configs/cddmsl_plus_owlvit_photo_art_weather.py"
PUBLISHED = "google/owlvit-base-patch32"


def model(pretrained=tiny.OWL, **options):
    settings = {"model.pretrained": pretrained, "model.classes": CLASSES, "model.objectives": None, **options}
    return tiny.model(tiny.OWL_CONFIG, **settings).eval()


@pytest.mark.parametrize("size", [(96, 96), (64, 144)])
@pytest.mark.parametrize("folder", [tiny.OWL, tiny.OWL_V2])
@torch.no_grad()
def test_every_patch_is_as_in_transformers_at_any_input_size(folder, size, data):
    images = torch.randn(2, 3, *size, generator=torch.Generator().manual_seed(0))
    words = AutoTokenizer.from_pretrained(data / folder)(QUERIES * 2, padding=True, return_tensors="pt")
    expected = AutoModelForZeroShotObjectDetection.from_pretrained(data / folder)(
        **words, pixel_values=images, interpolate_pos_encoding=True
    )
    found = model(folder).detector.features(images)
    centres, sides = (expected.pred_boxes * torch.tensor(size[::-1] * 2)).chunk(2, 2)
    assert expected.logits.std() > 0.05
    torch.testing.assert_close(found.logits, expected.logits, rtol=0, atol=1e-4)
    torch.testing.assert_close(found.boxes, torch.cat([centres - sides / 2, centres + sides / 2], 2), rtol=0, atol=1e-3)


@torch.no_grad()
def test_the_published_model_gives_transformers_boxes_and_scores(data, tmp_path):
    """From a picture file to detections in its pixels, with NMS and tiles off."""
    layouts.write(file := tmp_path / "scene.png", layouts.pictures(1, size=(500, 333))[0].pixels)
    processor, picture = OwlViTProcessor.from_pretrained(PUBLISHED, backend="pil"), Image.open(file)
    theirs = AutoModelForZeroShotObjectDetection.from_pretrained(PUBLISHED)
    outputs = theirs(**processor(text=[QUERIES], images=picture, return_tensors="pt"))
    (expected,) = processor.post_process_grounded_object_detection(outputs, 0, [picture.size[::-1]])
    best = expected["scores"].argsort(descending=True)[:20]

    everything = {"score_thr": 0, "nms_iou": 1, "nms_pre": 2000, "max_per_img": 2000}
    ours = model(PUBLISHED, **tiny.prefixed("model.test_cfg.", everything), **{"model.tiles": None})
    cfg = resolve_config(read_config(tiny.OWL_CONFIG)).config
    packed = Compose(cfg.test_dataloader.dataset.pipeline)({"img_path": str(file)})
    found = ours.test_step({key: [value] for key, value in packed.items()})[0].pred_instances
    size = torch.tensor(picture.size * 2)
    for box, score, label in zip(*(expected[key][best] for key in ("boxes", "scores", "labels")), strict=True):
        own = found[found.labels == label]
        errors = (own.bboxes / size - (box / size).clamp(0, 1)).abs().amax(1).maximum((own.scores - score).abs())
        assert errors.min() < 1e-4


def test_attention_by_head_in_bf16_agrees_with_the_fused_one_in_fp32(data):
    detector, images = model().detector, torch.randn(2, 3, 96, 96)
    results = []
    for precision in ("bf16", "fp32"):
        with autocast(precision, images.device):
            logits = detector.features(images).logits
        weight = detector.backbone.vision_model.encoder.layers[-1].self_attn.q_proj.weight
        results.append((logits, *torch.autograd.grad(logits.square().sum(), weight)))
    assert all(tiny.relative_error(*pair) < 0.05 for pair in zip(*results, strict=True))


def test_recomputing_changes_no_gradient_and_keeps_fewer_activations(data):
    images, gradients, kept = torch.randn(2, 3, 96, 96), [], []
    for with_cp in (False, True):
        encoder = model(**{"model.backbone.with_cp": with_cp}).detector.backbone
        pack = Mock(side_effect=lambda tensor: tensor)
        with torch.autograd.graph.saved_tensors_hooks(pack.__call__, lambda tensor: tensor):
            loss = encoder.embed(images).square().sum()
        gradients.append(torch.autograd.grad(loss, encoder.vision_model.encoder.layers[-1].mlp.fc1.weight))
        kept.append(pack.call_count)
    torch.testing.assert_close(*gradients)
    assert kept[1] < kept[0]


def test_the_layers_attend_with_our_function(data, monkeypatch):
    """transformers only warns when it does not take an attention function."""
    spy = Mock(wraps=vit_attention)
    monkeypatch.setattr("cddmsl.models.detectors.owlvit.encoder.vit_attention", spy)
    model().detector.features(torch.randn(1, 3, 96, 96))
    assert spy.call_count == 2


def test_the_architecture_is_read_once_and_must_fit_the_weights(data, monkeypatch):
    monkeypatch.setattr(weights, "read_architecture", spy := Mock(wraps=weights.read_architecture))
    architecture = model().detector.architecture
    assert spy.call_count == 1
    architecture["vision"]["num_attention_heads"] = 4  # No tensor's shape shows it.
    with pytest.raises(InputError, match=r"model\.architecture"):
        model(**{"model.architecture": architecture})


def losses(data, boxes, objects, crowds=()):
    sample = DetDataSample(metainfo={"img_shape": (100, 200)})
    sample.gt_instances = InstanceData(bboxes=torch.tensor(objects).view(-1, 4), labels=torch.ones(len(objects)).long())
    sample.ignored_instances = InstanceData(bboxes=torch.tensor(crowds).view(-1, 4))
    found = model().detector.set_loss(torch.zeros(len(boxes), 3), torch.tensor(boxes), sample)
    return {name: loss.item() for name, loss in found.items()}


def test_the_loss_by_hand(data):
    """All scores are a half. The second patch has IoU 0.8 with the object, and the third lies in a crowd."""
    boxes = [[100.0, 0, 150, 50], [0, 0, 40, 50], [160, 60, 190, 90]]
    wrong = math.log(2) * 0.5**2
    assert losses(data, boxes, [[0.0, 0, 50, 50]], [[150.0, 50, 200, 100]]) == pytest.approx(
        {
            "loss_cls": (5 * wrong + math.log(2) * 0.3**2) / 4,
            "loss_bbox": 2.5 * (5 + 10) / 200 / 4,
            "loss_iou": 0.2 / 4,
        },
        rel=1e-4,
    )
    assert losses(data, boxes, []) == pytest.approx({"loss_cls": 9 * wrong / 4, "loss_bbox": 0, "loss_iou": 0})


@torch.no_grad()
def test_a_proposal_is_embedded_by_its_own_patch(data):
    detector = model().detector
    features = detector.features(torch.randn(2, 3, 96, 96))
    embeddings = detector.embed_regions(features, [features.boxes[0, [7, 3]], features.boxes[1, :0]])
    torch.testing.assert_close(
        embeddings, detector.backbone.class_head.dense0(features.tokens.flatten(1, 2)[0, [7, 3]])
    )


def test_a_description_stands_in_for_the_name(data):
    described = model(**{"model.classes": ["c1", "c2", "car"], "model.descriptions": {"C1": "cat", "c2": CLASSES[1]}})
    assert torch.equal(described.detector.queries, model().detector.queries)
    with pytest.raises(InputError, match="no class"):
        model(**{"model.descriptions": {"dog": "a dog"}})


@pytest.mark.parametrize(("folder", "size", "shape"), [(tiny.OWL, None, (96, 96)), (tiny.OWL_V2, 128, (64, 128))])
def test_the_square_follows_the_checkpoint_and_input_size(folder, size, shape, data):
    cfg = read_config(tiny.OWL_CONFIG, {"model.pretrained": folder, "input_size": size})
    cfg = resolve_config(cfg).config
    packed = Compose(cfg.test_dataloader.dataset.pipeline[1:])({"img": np.zeros((20, 40, 3), np.uint8)})
    assert (packed["data_samples"].img_shape, packed["inputs"].shape[1:]) == (shape, (max(shape),) * 2)


def test_owlv2_trains_and_its_checkpoint_needs_no_other_file(data, tmp_path):
    folder = shutil.copytree(data / tiny.OWL_V2, tmp_path / "v2")
    options = {"model.pretrained": folder, "model.aliases.smoke detector": "car", "model.aliases.my type": "tv monitor"}
    assert tiny.command("train", tiny.OWL_CONFIG, "--work-dir", tmp_path, options=options) == 0
    shutil.rmtree(folder)
    words = [tiny.OWL_CONFIG, tmp_path / "detector.pth", "--work-dir", tmp_path / "test"]
    assert tiny.command("test", *words, options=options) == 0
    assert Predictor(tmp_path / "detector.pth", 0)(np.zeros((40, 60, 3), np.uint8))
    model = init_detector(str(tmp_path / tiny.OWL_CONFIG.name), str(tmp_path / "detector.pth"), device="cpu")
    assert inference_detector(model, np.zeros((40, 60, 3), np.uint8)).img_shape == (64, 96)
    inferencer = DetInferencer(weights=str(tmp_path / "detector.pth"), device="cpu", show_progress=False)
    assert inferencer(np.zeros((40, 60, 3), np.uint8))["predictions"][0]["bboxes"]


def test_folders_that_hold_no_owl_vit_are_named(data, tmp_path):
    cut = shutil.copytree(data / tiny.OWL, tmp_path / "cut")
    (cut / "model.safetensors").write_bytes((cut / "model.safetensors").read_bytes()[:5000])
    deeper = shutil.copytree(data / tiny.OWL, tmp_path / "deeper")
    settings = json.loads((deeper / "config.json").read_text())
    settings["vision_config"]["num_hidden_layers"] += 1
    (deeper / "config.json").write_text(json.dumps(settings))
    wordless = shutil.copytree(data / tiny.OWL, tmp_path / "wordless", ignore=shutil.ignore_patterns("tokenizer*"))
    for folder, message in (
        (data / "gpt2", "gpt2"),
        (cut, "cut"),
        (deeper, r"layers\.2"),
        (wordless, "tokenizer"),
    ):
        with pytest.raises(InputError, match=message):
            model(str(folder))


def test_long_names_stay_apart_or_are_refused(data):
    """The tiny model reads 30 letters, of which its template takes 9."""
    first, second = model(**{"model.classes": ["x" * 25 + "a", "x" * 25 + "b"]}).detector.queries
    assert not torch.allclose(first, second)
    with pytest.raises(InputError, match=r"model\.descriptions"):
        model(**{"model.classes": ["x" * 30 + "a", "x" * 30 + "b"]})


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("input_size", 100),
        ("model.tiles.most", 2.5),
        ("model.pretrained", None),
        ("model.backbone.trained_layers", "all"),
        ("train_dataloader.dataset.mosaic.grids", 2),
    ],
)
def test_a_senseless_setting_is_named(key, value, data, tmp_path, capsys):
    assert tiny.command("train", DEFAULT_RECIPE, "--work-dir", tmp_path, options={key: value}) == 1
    assert key.split(".")[-1] in capsys.readouterr().err


def test_resuming_refuses_other_inputs_and_other_layers(data, tmp_path, capsys):
    assert tiny.command("train", DEFAULT_RECIPE, "--work-dir", tmp_path) == 0
    changes = {"input_size": 64, "model.backbone.trained_layers": 2, "train_dataloader.dataset.taught_share": 0.1}
    assert tiny.command("train", DEFAULT_RECIPE, "--work-dir", tmp_path, "--resume", options=changes) == 1
    message = capsys.readouterr().err
    assert all(key.split(".")[-1] in message for key in changes)


@pytest.mark.parametrize("learning", [True, False])
def test_kept_weights_follow_every_change(learning):
    """A learning layer's are changed by a fused optimiser, and any layer's by loading."""
    torch.manual_seed(0)
    plain, x = torch.nn.Linear(48, 32).requires_grad_(learning), torch.randn(2, 5, 48)
    kept = KeptLinear(plain)

    def assert_current():
        with torch.no_grad(), autocast("bf16", x.device):
            assert tiny.relative_error(kept.eval()(x).float(), plain(x).float()) < 0.01

    assert_current()
    kept.load_state_dict(torch.nn.Linear(48, 32).state_dict())
    assert_current()
    if learning:
        with autocast("bf16", x.device):
            kept.train()(x).sum().backward()
        torch.optim.AdamW(kept.parameters(), lr=0.1, fused=True).step()
        assert_current()
