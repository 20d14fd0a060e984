"""The tiny preset: narrow networks in the published file formats, and a few small images for every config."""

import json
import os
import socket
import string
import subprocess
from dataclasses import replace
from pathlib import Path

import open_clip
import torch
import torchvision
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.registry import init_default_scope
from mmengine.structures import InstanceData
from tokenizers import ByteLevelBPETokenizer
from transformers import (
    CLIPTokenizer,
    GPT2Config,
    GPT2LMHeadModel,
    Owlv2ForObjectDetection,
    OwlViTForObjectDetection,
    PreTrainedTokenizerFast,
)

import layouts
from cddmsl.cli.main import main
from cddmsl.common.names import PRESETS
from cddmsl.experiment.settings import read_config

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
CITY, ART = ROOT / "configs/cddmsl_city_foggy.py", ROOT / "configs/cddmsl_photo_art.py"
ENCODER, MAPPER = "weights/regionclip_pretrained-cc_rn50.pth", "weights/transformers_pretrained_RegionCLIP.pt"
IMAGENET = "weights/imagenet.pth"
OWL, OWL_V2 = "weights/owlvit", "weights/owlv2"
OWL_CONFIG = ROOT / "configs/cddmsl_owlvit_photo_art_weather.py"
BACKBONE = dict(depths=[1, 1, 1, 2], width=8, embed_dim=24, input_size=64)
WIDTH = 32
LONG = bool(os.environ.get("LONG"))  # The long forms of the endurance tests.
EVERY_STEP = {"default_hooks.checkpoint.interval": 1, "default_hooks.checkpoint.max_keep_ckpts": -1}
NETWORKS = {
    **{f"model.backbone.{key}": value for key, value in BACKBONE.items()},
    "model.pretrained": ENCODER,
    "model.precision": "fp32",
    "model.rpn_head.feat_channels": 16,
    "model.v2l.width": WIDTH,
    "model.train_cfg.rcnn.sampler.num": 16,
    "model.test_cfg.rpn.max_per_img": 20,
    "mapper.model.layers": 1,
    "mapper.train_cfg.max_iters": 3,
    "train_cfg.burn_in_iters": 2,
    "train_cfg.max_iters": 4,
    "train_dataloader.batch_size": 2,
    "train_dataloader.num_workers": 0,
    "test_dataloader.num_workers": 0,
    "default_hooks.logger.interval": 1,
}
TEACHER = {"model.pretrained": OWL, "model.backbone.trained_layers": 1, "train_cfg.max_iters": 2}
OPTIONS = {
    **NETWORKS,
    "train_dataloader.dataset.pipeline.0.scales": [(128, 64), (128, 96)],
    "test_dataloader.dataset.pipeline.1.scale": (144, 96),
}


def options(config=CITY, **more):
    """The overrides that make `config` tiny."""
    cfg, gpt2 = read_config(config), f"{os.environ['CDDMSL_DATA']}/gpt2"
    made = {**OPTIONS, "mapper.model.language_model": gpt2}
    if cfg.model.get("detector") == "OwlViT":
        made = {key: value for key, value in made.items() if not key.startswith("model.") and "pipeline" not in key}
        made |= {"model.pretrained": OWL, "model.precision": "fp32", "model.backbone.trained_layers": 1}
        made |= {"input_size": None, "model.v2l.width": WIDTH}
    if isinstance(cfg.param_scheduler, dict):
        made["param_scheduler.warmup_iters"] = 0
    if cfg.model.pretrained == "imagenet":
        del made["model.backbone.embed_dim"]
        made["model.pretrained"] = IMAGENET
    elif "roi_head" in cfg.model:
        made["model.roi_head.temperature"] = 0.3  # Random weights then give detections whichever way they point.
    if not cfg.model.get("v2l"):
        del made["model.v2l.width"]
    if "mapper" not in cfg:
        made = {key: value for key, value in made.items() if not key.startswith("mapper.")}
    if teacher := cfg.get("teacher"):
        made |= {"teacher.score_thr": 0.05} | (prefixed("teacher.options.", TEACHER) if teacher.get("config") else {})
    for name, setting in (("captions", {"language_model": gpt2}), ("pseudo_labels", {"score_thr": 0.05})):
        if name in (cfg.model.get("objectives") or ()):
            made |= prefixed(f"model.objectives.{name}.", setting)
    return made | more


def flags(more=None, config=CITY):
    return ["--cfg-options", *(f"{key}={value}" for key, value in options(config, **(more or {})).items())]


def command(*words, options=None):
    """Run `cddmsl WORDS` on the tiny preset in this process, and return its exit status."""
    return main([*map(str, words), *flags(options, words[1])])


def spawn(*words, cwd=None, **environment):
    """Run a program, which must succeed, and return what it printed."""
    done = subprocess.run(
        list(map(str, words)), cwd=cwd, env=os.environ | environment, capture_output=True, text=True, timeout=900
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-6000:]
    return done.stdout


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def model(config=CITY, **more):
    """A tiny model with its pretrained weights."""
    init_default_scope("mmdet")
    torch.manual_seed(0)
    built = MODELS.build(read_config(config, options(config, **more)).model)
    if built.v2l:
        built.v2l.checkpoint = MAPPER
    built.init_weights()
    return built


def clip_resnet(depths=(3, 4, 6, 3), width=64, embed_dim=1024, input_size=224):
    torch.manual_seed(1)
    return with_random_norms(
        open_clip.modified_resnet.ModifiedResNet(depths, embed_dim, width // 2, input_size, width).eval()
    )


def with_random_norms(resnet):
    """Fresh norms would hide mistakes in folding them."""
    for layer in resnet.modules():
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)  # The default would let the picture fade out.
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.weight.data.uniform_(0.6, 1.2)
            layer.running_var.uniform_(0.5, 1.5)
            layer.bias.data.normal_(std=0.1)
            layer.running_mean.normal_(std=0.1)
    return resnet


def imagenet_resnet():
    """torchvision's ResNet at the tiny width, which its constructor does not offer."""
    torch.manual_seed(1)
    resnet = torchvision.models.ResNet(torchvision.models.resnet.Bottleneck, [1] * 4)
    resnet.conv1, resnet.bn1, resnet.inplanes = torch.nn.Conv2d(3, 8, 7, 2, 3, bias=False), torch.nn.BatchNorm2d(8), 8
    for number, blocks in enumerate(BACKBONE["depths"]):
        stage = resnet._make_layer(torchvision.models.resnet.Bottleneck, 8 << number, blocks, 2 if number else 1)
        setattr(resnet, f"layer{number + 1}", stage)
    return with_random_norms(resnet.eval())


def text_tower(embed_dim=BACKBONE["embed_dim"]):
    torch.manual_seed(2)
    return open_clip.transformer.TextTransformer(
        width=64, heads=1, layers=1, output_dim=embed_dim, act_layer=open_clip.transformer.QuickGELU
    ).eval()


def prefixed(prefix, tensors):
    return {prefix + key: value for key, value in tensors.items() if "num_batches" not in key}


def regionclip():
    visual = clip_resnet(**BACKBONE).state_dict()
    teacher = {key: value + 1 for key, value in visual.items()}
    parts = {"teacher_backbone.": teacher, "backbone.": visual, "lang_encoder.": text_tower().state_dict()}
    return {"model": {key: value for prefix, part in parts.items() for key, value in prefixed(prefix, part).items()}}


def clipcap(embed_dim=BACKBONE["embed_dim"], width=WIDTH, tokens=3, layers=2):
    shapes = {"linear.weight": (tokens * width, embed_dim), "linear.bias": (tokens * width,)}
    shapes["prefix_const"] = (tokens, width)
    layer = {"attn.to_queries.weight": (width, width), "attn.to_keys_values.weight": (2 * width, width)}
    layer |= {"attn.project.weight": (width, width), "mlp.fc1.weight": (2 * width, width)}
    layer |= {"mlp.fc2.weight": (width, 2 * width), "mlp.fc1.bias": (2 * width,)}
    vectors = ("norm1.weight", "norm1.bias", "norm2.weight", "norm2.bias", "attn.project.bias", "mlp.fc2.bias")
    layer |= dict.fromkeys(vectors, (width,))
    for index in range(layers):
        shapes |= prefixed(f"transformer.layers.{index}.", layer)
    torch.manual_seed(3)
    tensors = {name: torch.randn(shape) / shape[-1] ** 0.5 + ("norm" in name) for name, shape in shapes.items()}
    return prefixed("clip_project.", tensors) | {"gpt.transformer.h.0.attn.masked_bias": torch.tensor(-1e4)}


def write_gpt2(folder):
    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(["A picture of a car and a person."], vocab_size=280, min_frequency=1)
    PreTrainedTokenizerFast(tokenizer_object=tokenizer._tokenizer).save_pretrained(folder)
    torch.manual_seed(4)
    size = GPT2Config(vocab_size=280, n_embd=WIDTH, n_layer=1, n_head=2, initializer_range=0.2)
    size.bos_token_id = size.eos_token_id = None  # GPT-2's own lie outside this vocabulary.
    GPT2LMHeadModel(size).save_pretrained(folder)


def write_owl(folder, model_class):
    letters = [*string.ascii_lowercase, *string.digits]
    words = ["!", *letters, *(f"{letter}</w>" for letter in letters), "<|startoftext|>", "<|endoftext|>"]
    CLIPTokenizer({word: number for number, word in enumerate(words)}, [], pad_token="!").save_pretrained(folder)
    layers = dict(num_hidden_layers=2, num_attention_heads=2, intermediate_size=48)
    text = dict(layers, hidden_size=24, vocab_size=len(words), max_position_embeddings=32)
    text |= dict(bos_token_id=len(words) - 2, eos_token_id=len(words) - 1)
    vision = dict(layers, hidden_size=32, image_size=96, patch_size=16)
    torch.manual_seed(6)
    made = model_class(model_class.config_class(text_config=text, vision_config=vision, projection_dim=24))
    for name, weight in made.named_parameters():  # transformers' own start saturates the heads.
        weight.data.normal_(
            float("norm" in name and "weight" in name), 0.5 / weight[0].numel() ** 0.5 if weight.ndim > 1 else 0.1
        )
    made.save_pretrained(folder)


def write_driving_sets(root, size=(96, 64)):
    for split, seed in (("train", 1), ("val", 2)):
        pictures = layouts.pictures(4, PRESETS["cityscapes"], size, seed)
        layouts.write_cityscapes(root / "cityscapes", pictures, split)
        layouts.write_foggy(root / "cityscapes", pictures, split)
    layouts.write_bdd(root / "bdd100k", layouts.pictures(4, PRESETS["cityscapes"], size, 3))


def write_art_sets(root):
    photos = {year: layouts.pictures(10, PRESETS["voc"], seed=year) for year in (2007, 2012)}
    layouts.write_voc(root / "VOCdevkit/VOC2007", layouts.pictures(2, seed=30), "test")
    for year, pictures in photos.items():
        layouts.write_voc(root / f"VOCdevkit/VOC{year}", pictures, "trainval")
    for seed, name in enumerate(("clipart", "watercolor", "comic"), 40):
        layouts.write_voc(root / name, unlabelled := layouts.pictures(3, seed=seed))
        layouts.write_voc(root / name, layouts.pictures(2, seed=seed + 10), "test")
        write_twins(root / f"dt_{name}_to_voc", unlabelled, seed)
        write_twins(root / f"dt_{name}", photos[2007] + photos[2012], seed)


def write_twins(folder, pictures, shift):
    layouts.write_folder(folder, [replace(picture, pixels=picture.pixels // 2 + shift) for picture in pictures])


def write_tree(root):
    write_driving_sets(root)
    write_art_sets(root)
    write_twins(root / "dt_paintings", layouts.pictures(10, PRESETS["voc"], seed=4) + layouts.pictures(2, seed=6), 9)
    layouts.write_voc(root / "voc", layouts.pictures(10, PRESETS["voc"], seed=4))
    layouts.write_voc(root / "voc", layouts.pictures(2, seed=5), "val")
    for seed, name in enumerate(("coco", "paintings", "drawings", "weather", "sandstorm"), 6):
        pictures = layouts.pictures(2, seed=seed)
        labels = layouts.write_coco(root / "written" / name, pictures)
        layouts.write_folder(root / name / "images", pictures)
        layouts.write(root / name / "instances.json", labels.read_text())
    layouts.write_yolo(root / "roads", layouts.pictures(2, seed=11), "val")
    for seed, name in enumerate(("paintings-unlabelled", "weather-unlabelled"), 12):
        layouts.write_folder(root / name, layouts.pictures(3, size=(50, 70), seed=seed))
    captioned = layouts.pictures(6, seed=14)
    layouts.write_folder(root / "flickr8k/images", captioned)
    lines = [f"{picture.stem}.jpg#{n}\tA car and {n} more ." for picture in captioned for n in range(3)]
    layouts.write(root / "flickr8k/Flickr8k.token.txt", "\n".join(lines))
    (root / "weights").mkdir()
    torch.save(regionclip(), root / ENCODER)
    torch.save(clipcap(), root / MAPPER)
    torch.save(imagenet_resnet().state_dict(), root / IMAGENET)
    write_gpt2(root / "gpt2")
    write_owl(root / OWL, OwlViTForObjectDetection)
    write_owl(root / OWL_V2, Owlv2ForObjectDetection)
    return root


def logged_steps(work):
    return [json.loads(line) for file in sorted(work.glob("2*/vis_data/scalars.json")) for line in file.open()]


def relative_error(found, expected):
    return float((found.detach() - expected.detach()).norm() / expected.detach().norm().clamp(min=1e-20))


def batch(sizes=((64, 96), (80, 72)), boxes=2):
    """A batch of pairs as the loader gives it."""
    random = torch.Generator().manual_seed(5)
    images = [torch.randint(256, (3, *size), dtype=torch.uint8, generator=random) for size in sizes]
    samples = [DetDataSample(metainfo={"img_shape": size, "seed": n}) for n, size in enumerate(sizes)]
    for sample in samples:
        corners = torch.tensor([[4.0, 6, 40, 50], [30, 10, 70, 44]])
        sample.gt_instances = InstanceData(bboxes=corners[:boxes], labels=torch.arange(boxes))
        sample.ignored_instances = InstanceData(bboxes=corners[:0])
    return {"inputs": images, "twins": [255 - image for image in images], "data_samples": samples}
