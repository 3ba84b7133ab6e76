"""Handoff's architectures in PyTorch, with the key names of its weights files.

To use weights that `handoff pull --weights` wrote:

    model = models.build("resnet8", classes=10, channels=1)
    model.load_state_dict(safetensors.torch.load_file(path), strict=True)
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
import torchvision
from torch import Tensor, nn
from torchvision.models.resnet import BasicBlock, Bottleneck


class MLP(nn.Module):
    def __init__(self, inputs: int, hidden: Sequence[int], classes: int) -> None:
        super().__init__()
        widths = [inputs, *hidden]
        self.hidden = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise(widths))
        self.fc = nn.Linear(widths[-1], classes)

    def forward(self, x: Tensor) -> Tensor:
        x = x.flatten(1)
        for layer in self.hidden:
            x = layer(x).relu()
        return self.fc(x)


def shortcut(cin: int, cout: int, stride: int) -> nn.Module | None:
    if stride == 1 and cin == cout:
        return None
    return nn.Sequential(nn.Conv2d(cin, cout, 1, stride, bias=False), nn.BatchNorm2d(cout))


def basic_block(cin: int, cout: int, stride: int) -> nn.Module:
    return BasicBlock(cin, cout, stride, shortcut(cin, cout, stride))


def bottleneck_block(cin: int, cout: int, stride: int) -> nn.Module:
    return Bottleneck(cin, cout // Bottleneck.expansion, stride, shortcut(cin, cout, stride))


class PreActivatedBlock(nn.Module):
    def __init__(self, cin: int, cout: int, stride: int) -> None:
        super().__init__()
        self.bn1 = nn.BatchNorm2d(cin)
        self.conv1 = nn.Conv2d(cin, cout, 3, stride, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(cout)
        self.conv2 = nn.Conv2d(cout, cout, 3, 1, 1, bias=False)
        self.downsample = nn.Conv2d(cin, cout, 1, stride, bias=False) if stride != 1 or cin != cout else None

    def forward(self, x: Tensor) -> Tensor:
        activated = self.bn1(x).relu()
        y = self.conv2(self.bn2(self.conv1(activated)).relu())
        return y + (x if self.downsample is None else self.downsample(activated))


class Residual(nn.Sequential):
    """A residual network, whose layers run in the order in which they are added."""

    def add_stages(
        self, block: Callable[[int, int, int], nn.Module], cin: int, widths: list[int], depths: list[int]
    ) -> None:
        for stage, (width, depth) in enumerate(zip(widths, depths, strict=True)):
            first = block(cin, width, 2 if stage else 1)
            self.add_module(
                f"layer{stage + 1}", nn.Sequential(first, *(block(width, width, 1) for _ in range(depth - 1)))
            )
            cin = width

    def add_norm(self, name: str, width: int) -> None:
        self.add_module(name, nn.BatchNorm2d(width))
        self.add_module("relu", nn.ReLU())

    def add_head(self, width: int, classes: int) -> None:
        self.add_module("pool", nn.AdaptiveAvgPool2d(1))
        self.add_module("flatten", nn.Flatten())
        self.add_module("fc", nn.Linear(width, classes))


# The blocks in each stage of the ResNets that have the ImageNet stem.
IMAGENET_RESNETS = {
    "resnet10": [1] * 4,
    "resnet18": [2] * 4,
    "resnet34": [3, 4, 6, 3],
    "resnet50_imagenet": [3, 4, 6, 3],
}


def resnet(arch: str, width: int, channels: int, classes: int) -> nn.Module:
    """One of IMAGENET_RESNETS, or else a CIFAR ResNet of depth 6n+2."""
    imagenet = arch in IMAGENET_RESNETS
    depths = IMAGENET_RESNETS[arch] if imagenet else [(int(arch.removeprefix("resnet")) - 2) // 6] * 3
    block, expansion = (bottleneck_block, Bottleneck.expansion) if arch == "resnet50_imagenet" else (basic_block, 1)
    width = width or (64 if imagenet else 16)
    size, stride = (7, 2) if imagenet else (3, 1)
    net = Residual()
    net.add_module("conv1", nn.Conv2d(channels, width, size, stride, size // 2, bias=False))
    net.add_norm("bn1", width)
    if imagenet:
        net.add_module("maxpool", nn.MaxPool2d(3, 2, 1))
    widths = [expansion * width << stage for stage in range(len(depths))]
    net.add_stages(block, width, widths, depths)
    net.add_head(widths[-1], classes)
    return net


def wide_resnet(depth: int, widen: int, channels: int, classes: int) -> nn.Module:
    net = Residual()
    net.add_module("conv1", nn.Conv2d(channels, 16, 3, 1, 1, bias=False))
    net.add_stages(PreActivatedBlock, 16, [16 * widen, 32 * widen, 64 * widen], [(depth - 4) // 6] * 3)
    net.add_norm("bn", 64 * widen)
    net.add_head(64 * widen, classes)
    return net


class TextCNN(nn.Module):
    def __init__(
        self, vocabulary: int, classes: int, embedding: int = 100, filters: int = 300, dropout: float = 0.5
    ) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, embedding, padding_idx=0)
        self.convs = nn.ModuleList(nn.Conv1d(embedding, filters, size) for size in (3, 4, 5))
        self.dropout = nn.Dropout(dropout)
        self.fc = nn.Linear(3 * filters, classes)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.embedding(tokens).transpose(1, 2)
        pooled = [conv(x).relu().max(2).values for conv in self.convs]
        return self.fc(self.dropout(torch.cat(pooled, 1)))


def with_channels(model: nn.Module, channels: int) -> nn.Module:
    """Fits the first convolution of one of torchvision's models, which all take three channels, to any number."""
    stem = next(module for module in model.modules() if isinstance(module, nn.Conv2d))
    if channels != stem.in_channels:
        stem.in_channels = channels
        stem.weight = nn.Parameter(torch.empty(stem.out_channels, channels, *stem.kernel_size))
        stem.reset_parameters()
    return model


def build(arch: str, classes: int, channels: int = 3, width: int = 0) -> nn.Module:
    """Returns a convolutional image model: torchvision's own wherever it has one."""
    usual_resnet = arch in ("resnet18", "resnet34", "resnet50_imagenet") and (channels, width) == (3, 0)
    if usual_resnet or arch in ("mobilenet_v2", "efficientnet_b0", "densenet121"):
        name = arch.removesuffix("_imagenet")
        return with_channels(torchvision.models.get_model(name, num_classes=classes), channels)
    if arch.startswith("wrn"):
        depth, widen = map(int, arch.removeprefix("wrn").split("-"))
        return wide_resnet(depth, widen, channels, classes)
    return resnet(arch, width, channels, classes)


def without_randomness(model: nn.Module) -> nn.Module:
    """Switches off dropout and stochastic depth, whose draws no two libraries share."""
    for module in model.modules():
        if isinstance(module, nn.Dropout | torchvision.ops.StochasticDepth):
            module.p = 0.0
    return model
