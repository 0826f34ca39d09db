"""Small networks of kinds that torchvision and timm do not have."""

from collections import OrderedDict

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def named(*layers: nn.Module) -> nn.Sequential:
    """pnnx cannot convert modules whose names are only numbers."""
    return nn.Sequential(OrderedDict((f"layer{i}", layer) for i, layer in enumerate(layers)))


def unit(
    inputs: int, outputs: int, size: int, stride: int = 1, act: type[nn.Module] = nn.ReLU
) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return named(conv, nn.BatchNorm2d(outputs), act())


class Residual(nn.Module):
    def __init__(self, *layers: nn.Module, shortcut: nn.Module | None = None) -> None:
        super().__init__()
        self.body, self.shortcut = named(*layers), shortcut or nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x) + self.shortcut(x)


def lenet() -> nn.Module:
    features = [nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)]
    features += [nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()]
    head = [nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10)]
    return named(*features, *head, nn.LogSoftmax(1))


def resnet20() -> nn.Module:
    layers, width = [unit(3, 16, 3)], 16
    for outputs in (16, 16, 16, 32, 32, 32, 64, 64, 64):
        stride = outputs // width
        shortcut = unit(width, outputs, 1, 2, nn.Identity) if stride == 2 else None
        body = unit(width, outputs, 3, stride), unit(outputs, outputs, 3, 1, nn.Identity)
        layers += [Residual(*body, shortcut=shortcut), nn.ReLU()]
        width = outputs
    return named(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10))


class SplitStage(nn.Module):
    """Half of the channels go through a residual block, and all are joined again."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        half = outputs // 2
        self.enter = unit(inputs, outputs, 1, 1, nn.SiLU)
        self.block = Residual(unit(half, half, 3, 1, nn.SiLU), unit(half, half, 3, 1, nn.SiLU))
        self.leave = unit(3 * half, outputs, 1, 1, nn.SiLU)

    def forward(self, x: Tensor) -> Tensor:
        kept, changed = self.enter(x).chunk(2, 1)
        return self.leave(torch.cat([kept, changed, self.block(changed)], 1))


class Detector(nn.Module):
    """Three scales, with each box decoded from a distribution over distances, as in YOLOv8."""

    BINS, CLASSES, STRIDES = 16, 20, (8, 16, 32)

    def __init__(self, side: int) -> None:
        super().__init__()

        def halving(inputs: int) -> nn.Module:
            return named(
                unit(inputs, 2 * inputs, 3, 2, nn.SiLU), SplitStage(2 * inputs, 2 * inputs)
            )

        self.fine = named(unit(3, 16, 3, 2, nn.SiLU), halving(16), halving(32))
        self.middle, self.coarse = halving(64), halving(128)
        self.pool, self.mix = nn.MaxPool2d(5, 1, 2), unit(768, 128, 1, 1, nn.SiLU)
        self.join_middle, self.join_fine = SplitStage(256, 128), SplitStage(192, 64)
        self.heads = nn.ModuleList(
            named(unit(width, 64, 3, 1, nn.SiLU), nn.Conv2d(64, 4 * self.BINS + self.CLASSES, 1))
            for width in (64, 128, 128)
        )
        cells = [torch.arange(side // stride) + 0.5 for stride in self.STRIDES]
        centres = [torch.cartesian_prod(cell, cell).T.flip(0) for cell in cells]
        steps = [torch.full_like(c[:1], s) for c, s in zip(centres, self.STRIDES, strict=True)]
        self.register_buffer("centres", torch.cat(centres, 1)[None])
        self.register_buffer("steps", torch.cat(steps, 1)[None] / side)
        self.register_buffer("bins", torch.arange(float(self.BINS)).view(1, -1, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        fine = self.fine(x)
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        pooled = self.pool(coarse)
        coarse = self.mix(torch.cat([coarse, pooled, self.pool(pooled)], 1))
        middle = self.join_middle(torch.cat([F.interpolate(coarse, scale_factor=2), middle], 1))
        fine = self.join_fine(torch.cat([F.interpolate(middle, scale_factor=2), fine], 1))
        maps = zip(self.heads, (fine, middle, coarse), strict=True)
        cells = torch.cat([head(features).flatten(2) for head, features in maps], 2)
        sides, scores = cells.split([4 * self.BINS, self.CLASSES], 1)
        odds = sides.unflatten(1, (4, self.BINS)).transpose(1, 2).softmax(1)
        before, after = F.conv2d(odds, self.bins).flatten(1, 2).chunk(2, 1)
        boxes = torch.cat([self.centres + (after - before) / 2, before + after], 1)
        return torch.cat([boxes * self.steps, scores.sigmoid()], 1)


class AnchorDetector(nn.Module):
    """A depthwise backbone with SSD's heads: offsets from anchors, and a softmax for each."""

    def __init__(self, height: int, width: int) -> None:
        super().__init__()

        def separable(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
            depthwise = nn.Conv2d(inputs, inputs, 3, stride, 1, groups=inputs, bias=False)
            return named(depthwise, nn.BatchNorm2d(inputs), nn.ReLU(), unit(inputs, outputs, 1))

        first = separable(16, 32), separable(32, 32, 2), separable(32, 32), separable(32, 64, 2)
        self.stages = nn.ModuleList(
            [
                named(unit(3, 16, 3, 2), *first, separable(64, 64), separable(64, 64)),
                named(separable(64, 128, 2), separable(128, 128), separable(128, 128)),
                named(separable(128, 256, 2), separable(256, 256)),
            ]
        )
        self.heads = nn.ModuleList(
            named(separable(channels, channels), nn.Conv2d(channels, 3 * 6, 1))
            for channels in (64, 128, 256)
        )
        count = sum(3 * -(-height // stride) * -(-width // stride) for stride in (8, 16, 32))
        self.register_buffer("centres", torch.rand(1, count, 2))
        self.register_buffer("sizes", torch.rand(1, count, 2) / 4)

    def forward(self, x: Tensor) -> Tensor:
        rows = []
        for stage, head in zip(self.stages, self.heads, strict=True):
            x = stage(x)
            rows.append(head(x).permute(0, 2, 3, 1).reshape(x.shape[0], -1, 6))
        shifts, growth, scores = torch.cat(rows, 1).split(2, 2)
        centres = self.centres + 0.1 * shifts * self.sizes
        halves = self.sizes * torch.exp(0.2 * growth) / 2
        return torch.cat([centres - halves, centres + halves, scores.softmax(2)], 2)


class UNet(nn.Module):
    """Bilinear and transposed upsampling, and widths that fill no whole vector."""

    def __init__(self) -> None:
        super().__init__()

        def double(inputs: int, outputs: int) -> nn.Module:
            return named(unit(inputs, outputs, 3), unit(outputs, outputs, 3, 1, nn.LeakyReLU))

        self.down1, self.down2, self.bottom = double(3, 12), double(12, 24), double(24, 48)
        self.enlarge = nn.ConvTranspose2d(48, 24, 2, 2)
        self.up2, self.up1, self.head = double(48, 24), double(36, 12), nn.Conv2d(12, 3, 1)

    def forward(self, x: Tensor) -> Tensor:
        a = self.down1(x)
        b = self.down2(F.max_pool2d(a, 2))
        y = self.up2(torch.cat([self.enlarge(self.bottom(F.max_pool2d(b, 2))), b], 1))
        y = F.interpolate(y, size=a.shape[2:], mode="bilinear")
        return self.head(self.up1(torch.cat([y, a], 1))).softmax(1)


def super_resolution() -> nn.Module:
    """Norms, a dilated layer, a pixel shuffle and a resize, with little arithmetic between them."""
    first = nn.Conv2d(1, 32, 5, padding=2), nn.InstanceNorm2d(32, affine=True), nn.PReLU(32)
    second = nn.Conv2d(32, 12, 3, padding=2, dilation=2), nn.GroupNorm(4, 12), nn.Tanh()
    last = nn.Conv2d(12, 4, 3, padding=1), nn.PixelShuffle(2), nn.Upsample(scale_factor=2)
    return named(*first, *second, *last)


def style_transfer() -> nn.Module:
    def normed(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
        conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, padding_mode="reflect")
        return named(conv, nn.InstanceNorm2d(outputs, affine=True), nn.ReLU())

    down = normed(3, 16, 9), normed(16, 32, 3, 2), normed(32, 48, 3, 2)
    middle = [Residual(normed(48, 48, 3), normed(48, 48, 3)) for _ in range(3)]
    up = nn.Upsample(scale_factor=2), normed(48, 32, 3), nn.Upsample(scale_factor=2)
    last = normed(32, 16, 3), nn.Conv2d(16, 3, 9, padding=4, padding_mode="reflect")
    return named(*down, *middle, *up, *last)


def waveform() -> nn.Module:
    """One second of raw sound to a word."""
    layers = [nn.Conv1d(1, 64, 80, 4), nn.BatchNorm1d(64), nn.ReLU(), nn.MaxPool1d(4)]
    for inputs, outputs, dilation in ((64, 64, 1), (64, 128, 2), (128, 256, 1)):
        conv = nn.Conv1d(inputs, outputs, 3, padding=dilation, dilation=dilation)
        layers += [conv, nn.BatchNorm1d(outputs), nn.GELU(), nn.MaxPool1d(4)]
    return named(*layers, nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(256, 35), nn.Softmax(1))


class Only(nn.Module):
    """One output of a torchvision network that gives a dictionary."""

    def __init__(self, network: nn.Module, key: str) -> None:
        super().__init__()
        self.network, self.key = network, key

    def forward(self, x: Tensor) -> Tensor:
        return self.network(x)[self.key]
