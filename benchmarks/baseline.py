"""The paper's detector from stock parts in fp32, making the passes of the authors' code. It imports nothing of ours.

The detection losses are torchvision's, which cost as little as the paper's.
"""

import copy
from pathlib import Path
from typing import NamedTuple

import torch
from open_clip.modified_resnet import ModifiedResNet
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode
from torchvision.models.detection import roi_heads, rpn
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.image_list import ImageList
from torchvision.ops import FrozenBatchNorm2d, roi_align

CLASSES, PAIRED_REGIONS = 8, 16
MEAN, STD = (122.7709383, 116.7460125, 104.09373615), (68.5005327, 66.6321579, 70.32316305)


class Size(NamedTuple):
    """The defaults are the paper's."""

    image: tuple[int, int] = (640, 1280)
    train_regions: int = 512
    test_regions: int = 1000
    depths: tuple[int, ...] = (3, 4, 6, 3)
    width: int = 64
    embed_dim: int = 1024
    mapper_width: int = 768
    mapper_tokens: int = 40
    mapper_layers: int = 8


class Scene(NamedTuple):
    views: Tensor  # (2, 3, H, W) uint8 RGB: an image and its twin
    boxes: Tensor  # (G, 4)
    labels: Tensor  # (G,), from 0

    @classmethod
    def random(cls, size: Size, objects: int = 18) -> "Scene":
        random, extent = torch.Generator().manual_seed(0), torch.tensor(size.image[::-1])
        sides = extent * (0.03 + 0.3 * torch.rand(objects, 2, generator=random))
        corners = (extent - sides) * torch.rand(objects, 2, generator=random)
        views = torch.randint(256, (2, 3, *size.image), dtype=torch.uint8, generator=random)
        return cls(views, torch.cat([corners, corners + sides], 1), torch.arange(objects) % CLASSES)


class ExactAnchors(AnchorGenerator):
    """torchvision rounds the anchors, and the authors do not."""

    def generate_anchors(self, scales: list[int], aspect_ratios: list[float], *_: object) -> Tensor:
        halves = torch.tensor([[side / r**0.5 / 2, side * r**0.5 / 2] for side in scales for r in aspect_ratios])
        return torch.cat([-halves, halves], 1)


class FrozenNorm(FrozenBatchNorm2d):
    """torchvision's makes two passes over the input, and `nn.BatchNorm2d` would keep it for the backward pass."""

    def forward(self, x: Tensor) -> Tensor:
        scale = self.weight * (self.running_var + self.eps).rsqrt()
        return torch.addcmul((self.bias - self.running_mean * scale).view(-1, 1, 1), x, scale.view(-1, 1, 1))


class FullMapper(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        width = size.mapper_width
        self.linear = nn.Linear(size.embed_dim, size.mapper_tokens * width)
        self.prefix_const = nn.Parameter(torch.randn(size.mapper_tokens, width))
        settings = dict(nhead=8, dim_feedforward=2 * width, dropout=0.0, batch_first=True, norm_first=True)
        self.layers = nn.Sequential(*(nn.TransformerEncoderLayer(width, **settings) for _ in range(size.mapper_layers)))

    def forward(self, embeddings: Tensor) -> Tensor:
        prefix = self.prefix_const.expand(len(embeddings), -1, -1)
        return self.layers(torch.cat([self.linear(embeddings).view_as(prefix), prefix], 1))[:, -1]

    def clipcap_tensors(self) -> dict[str, Tensor]:
        renamed = {"layers": "transformer.layers", "self_attn.out_proj": "attn.project"}
        renamed |= {"linear1": "mlp.fc1", "linear2": "mlp.fc2"}
        tensors = {}
        for name, tensor in self.state_dict().items():
            for ours, theirs in renamed.items():
                name = name.replace(ours, theirs)
            tensors[f"clip_project.{name}"] = tensor
            if (layer := name.removesuffix("self_attn.in_proj_weight")) != name:  # Its bias is zero.
                for part, rows in zip(("queries", "keys_values"), tensor.tensor_split([len(tensor) // 3]), strict=True):
                    tensors[f"clip_project.{layer}attn.to_{part}.weight"] = rows
        return tensors


class Baseline(nn.Module):
    """Its weights are random and seeded. `regions` lists how many regions each call of the box head had."""

    def __init__(self, size: Size) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.size, self.regions = size, []
        self.resnet = ModifiedResNet(size.depths, size.embed_dim, size.width // 2, 224, size.width)
        anchors = ExactAnchors(((32, 64, 128, 256, 512),), ((0.5, 1.0, 2.0),))
        limits = dict(training=12000, testing=6000), dict(training=2000, testing=size.test_regions)
        self.rpn = rpn.RegionProposalNetwork(
            anchors, rpn.RPNHead(16 * size.width, 15), 0.7, 0.3, 256, 0.5, *limits, 0.7
        )
        self.heads = roi_heads.RoIHeads(None, None, None, 0.5, 0.5, size.train_regions, 0.25, None, 0.05, 0.5, 100)
        self.box = nn.Linear(size.embed_dim, 4 * CLASSES)
        self.register_buffer("class_embeddings", torch.randn(CLASSES, size.embed_dim))
        self.mapper = FullMapper(size).requires_grad_(False)
        width = size.mapper_width
        self.projector = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 256))
        for name, layer in list(self.resnet.named_modules()):
            if isinstance(layer, nn.BatchNorm2d):
                self.resnet.set_submodule(name, FrozenNorm(layer.num_features))
        self._spread_weights()
        self.resnet.lock(unlocked_groups=4)
        self.teacher = copy.deepcopy(self.resnet).requires_grad_(False)
        self.learning = [parameter for parameter in self.parameters() if parameter.requires_grad]
        self.optimiser = torch.optim.SGD(self.learning, lr=2e-5, momentum=0.9, weight_decay=1e-4)

    @torch.no_grad()
    def _spread_weights(self) -> None:
        """Activations keep a size near 1, far from denormals, and no anchor is favoured, so NMS leaves enough."""
        for name, layer in self.resnet.named_modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="linear" if "downsample" in name else "relu")
            elif name.startswith("layer") and name.endswith("bn3"):
                layer.weight.fill_(0.3)
        hidden, scores = self.rpn.head.conv[0][0].weight, self.rpn.head.cls_logits.weight
        hidden -= hidden.mean((2, 3), keepdim=True)
        scores -= scores.mean(1, keepdim=True)
        nn.init.normal_(self.box.weight, std=0.001)

    def save_pretrained(self, folder: Path) -> None:
        torch.save(self.resnet.state_dict(), folder / "encoder.pth")
        torch.save(self.mapper.clipcap_tensors(), folder / "mapper.pth")
        torch.save(self.class_embeddings, folder / "classes.pth")

    def train_step(self, scene: Scene) -> dict[str, Tensor]:
        losses = self.losses(scene)
        sum(losses.values()).backward()
        for parameter in self.learning:
            nn.utils.clip_grad_norm_(parameter, 5.0)
        self.optimiser.step()
        self.optimiser.zero_grad()
        return losses

    def losses(self, scene: Scene) -> dict[str, Tensor]:
        self.rpn.train()
        views, device = self._normalised(scene.views), self.box.weight.device
        targets = [{"boxes": scene.boxes.to(device), "labels": scene.labels.to(device) + 1}]
        maps = self._maps(views[:1])
        proposals, losses = self._propose(maps, targets)
        boxes, labels, offsets = self._sample(proposals, targets)
        outputs = self._classify(self._embed(maps, boxes))
        losses["loss_cls"], losses["loss_bbox"] = self._box_losses(*outputs, labels, offsets)

        both = [self._maps(view[None]) for view in views]
        with torch.no_grad():
            (proposals,), _ = self._propose(both[0], targets)
        boxes = [proposals[torch.randperm(len(proposals))[:PAIRED_REGIONS]]]
        losses["loss_region"] = self._contrast(*(self.mapper(self._embed(maps, boxes)) for maps in both))

        side = min(self.size.image)
        top, left = ((length - side) // 2 for length in self.size.image)
        crops = F.interpolate(views[..., top : top + side, left : left + side], 224, mode="bicubic", antialias=True)
        source, twin = (self.mapper(self.resnet(crop[None])) for crop in crops)
        losses["loss_image"] = self._contrast(source, twin)
        losses["loss_distill"] = F.l1_loss(source, self.mapper(self.teacher(crops[:1])))
        return losses

    @torch.no_grad()
    def predict(self, scene: Scene) -> tuple[Tensor, Tensor, Tensor]:
        """The image's boxes, scores and labels."""
        self.rpn.eval()
        maps = self._maps(self._normalised(scene.views[:1]))
        proposals, _ = self._propose(maps)
        return self._detections(*self._classify(self._embed(maps, proposals)), proposals)

    def _normalised(self, images: Tensor) -> Tensor:
        mean, std = (self.box.weight.new_tensor(values).view(3, 1, 1) for values in (MEAN, STD))
        return (images.to(mean) - mean) / std

    def _maps(self, images: Tensor) -> Tensor:
        return self.resnet.layer3(self.resnet.layer2(self.resnet.layer1(self.resnet.stem(images))))

    def _embed(self, maps: Tensor, boxes: list[Tensor]) -> Tensor:
        return self.resnet.attnpool(self.resnet.layer4(roi_align(maps, boxes, 14, 1 / 16, 0, aligned=True)))

    def _classify(self, embeddings: Tensor) -> tuple[Tensor, Tensor]:
        """Logits and box deltas, with the background first, as torchvision has it."""
        self.regions.append(len(embeddings))
        logits = F.normalize(embeddings) @ F.normalize(self.class_embeddings).T / 0.01
        return F.pad(logits, (1, 0)), F.pad(self.box(embeddings), (4, 0))

    def _contrast(self, sources: Tensor, twins: Tensor) -> Tensor:
        logits = F.normalize(self.projector(sources)) @ F.normalize(self.projector(twins)).T
        pairs = torch.arange(len(logits), device=logits.device)
        return (F.cross_entropy(logits, pairs) + F.cross_entropy(logits.T, pairs)) / 2

    def _propose(self, maps: Tensor, targets: list[dict] | None = None) -> tuple[list[Tensor], dict[str, Tensor]]:
        images = ImageList(maps.new_empty(1, 0, *self.size.image), [self.size.image])
        return self.rpn(images, {"map": maps}, targets)

    def _sample(self, proposals: list[Tensor], targets: list[dict]) -> tuple[list[Tensor], ...]:
        boxes, _, labels, offsets = self.heads.select_training_samples(proposals, targets)
        return boxes, labels, offsets

    _box_losses = staticmethod(roi_heads.fastrcnn_loss)

    def _detections(self, logits: Tensor, deltas: Tensor, proposals: list[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        (boxes,), (scores,), (labels,) = self.heads.postprocess_detections(logits, deltas, proposals, [self.size.image])
        return boxes, scores, labels - 1


class _ShapesOnly(Baseline):
    """For meta tensors, which hold no values: every choice among boxes takes its full number."""

    def _propose(self, maps, targets=None):
        (scores,), (deltas,) = self.rpn.head([maps])
        return [maps.new_empty(self.rpn.post_nms_top_n(), 4)], {"loss_rpn": scores.sum() + deltas.sum()}

    def _sample(self, proposals, targets):
        return [proposals[0][: self.size.train_regions]], None, None

    def _box_losses(self, logits, deltas, *_):
        return logits.sum(), deltas.sum()

    def _detections(self, *_):
        return None


def teraflops(size: Size) -> tuple[float, float]:
    """The convolutions and matrix products of the baseline's joint step, and of its inference."""
    scene = Scene.random(size)
    with torch.device("meta"):
        model = _ShapesOnly(size).to("meta")
    with FlopCounterMode(display=False) as step:
        sum(model.losses(scene).values()).backward()
    with FlopCounterMode(display=False) as inference:
        model.predict(scene)
    return step.get_total_flops() / 1e12, inference.get_total_flops() / 1e12
