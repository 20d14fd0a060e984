"""CycleGAN's networks as plain `nn.Sequential`s in the original's layout, sharing no code with the package."""

import torch
from torch import nn


class Block(nn.Module):
    def __init__(self, *layers):
        super().__init__()
        self.conv_block = nn.Sequential(*layers)

    def forward(self, x):
        return x + self.conv_block(x)


def generator(width=4, blocks=2, dropout=False, norm=nn.InstanceNorm2d):
    bias, deep = norm is nn.InstanceNorm2d, 4 * width

    def half():
        return nn.ReflectionPad2d(1), nn.Conv2d(deep, deep, 3, bias=bias), norm(deep)

    def up(inputs):
        return nn.ConvTranspose2d(inputs, inputs // 2, 3, stride=2, padding=1, output_padding=1, bias=bias)

    model = nn.Sequential(
        *(nn.ReflectionPad2d(3), nn.Conv2d(3, width, 7, bias=bias), norm(width), nn.ReLU()),
        *(nn.Conv2d(width, 2 * width, 3, stride=2, padding=1, bias=bias), norm(2 * width), nn.ReLU()),
        *(nn.Conv2d(2 * width, deep, 3, stride=2, padding=1, bias=bias), norm(deep), nn.ReLU()),
        *(Block(*half(), nn.ReLU(), *[nn.Dropout(0.5)] * dropout, *half()) for _ in range(blocks)),
        *(up(deep), norm(2 * width), nn.ReLU()),
        *(up(2 * width), norm(width), nn.ReLU()),
        *(nn.ReflectionPad2d(3), nn.Conv2d(width, 3, 7), nn.Tanh()),
    )
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            for tensor in (layer.weight, layer.bias, layer.running_mean, layer.running_var):
                tensor.data += torch.rand_like(tensor) / 4
    return model


def discriminator(width=4):
    return nn.Sequential(
        *(nn.Conv2d(3, width, 4, 2, 1), nn.LeakyReLU(0.2)),
        *(nn.Conv2d(width, 2 * width, 4, 2, 1), nn.InstanceNorm2d(2 * width), nn.LeakyReLU(0.2)),
        *(nn.Conv2d(2 * width, 4 * width, 4, 2, 1), nn.InstanceNorm2d(4 * width), nn.LeakyReLU(0.2)),
        *(nn.Conv2d(4 * width, 8 * width, 4, 1, 1), nn.InstanceNorm2d(8 * width), nn.LeakyReLU(0.2)),
        nn.Conv2d(8 * width, 1, 4, 1, 1),
    )


def save(model, path, prefix="", old_statistics=False):
    tensors = model.state_dict(prefix=f"{prefix}model.")
    for name, layer in model.named_modules(prefix=f"{prefix}model"):
        if old_statistics and isinstance(layer, nn.InstanceNorm2d):
            tensors[f"{name}.running_mean"], tensors[f"{name}.running_var"] = torch.rand(2, layer.num_features)
            tensors[f"{name}.num_batches_tracked"] = torch.tensor(7)
    torch.save(tensors, path, _use_new_zipfile_serialization=not old_statistics)
    return path
