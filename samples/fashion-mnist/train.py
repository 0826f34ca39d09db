"""Trains the sample network and writes its weights, pictures and per-layer references.

Needs PyTorch, Pillow and the Fashion-MNIST files (Debian's dataset-fashion-mnist).
"""

import argparse
import gzip
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

HERE = Path(__file__).resolve().parent
DATA = Path("/usr/share/datasets/fashion-mnist")
MEAN, STD = 0.286, 0.353
EPOCHS, BATCH = 6, 128
# The first test picture of each of these classes becomes a sample.
PICTURES = {"trouser": 1, "sneaker": 7, "bag": 8, "ankle-boot": 9}


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.relu1 = nn.ReLU()
        self.conv2 = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(width)
        self.relu2 = nn.ReLU()

    def forward(self, x: Tensor) -> Tensor:
        y = self.relu1(self.bn1(self.conv1(x)))
        return self.relu2(self.bn2(self.conv2(y)) + x)


class Net(nn.Sequential):
    """The network that model.json describes."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(1, 24, 3, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(24)
        self.relu1 = nn.ReLU()
        self.pool1 = nn.MaxPool2d(2)
        self.block = Block(24)
        self.conv2 = nn.Conv2d(24, 48, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(48)
        self.relu2 = nn.ReLU()
        self.pool2 = nn.MaxPool2d(2)
        self.flatten = nn.Flatten()
        self.fc = nn.Linear(48 * 7 * 7, 10)


def read_split(folder: Path, split: str) -> tuple[np.ndarray, Tensor]:
    """The pictures and labels of "train" or "t10k"."""
    pictures = gzip.decompress((folder / f"{split}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((folder / f"{split}-labels-idx1-ubyte.gz").read_bytes())
    pixels: np.ndarray = np.frombuffer(pictures, np.uint8, offset=16).reshape(-1, 28, 28)
    return pixels, torch.tensor(np.frombuffer(labels, np.uint8, offset=8), dtype=torch.long)


def normalized(pixels: np.ndarray) -> Tensor:
    return (torch.tensor(pixels)[:, None] / 255 - MEAN) / STD


def train(net: nn.Module, inputs: Tensor, labels: Tensor) -> None:
    steps = len(inputs) // BATCH
    optimizer = torch.optim.AdamW(net.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, total_steps=EPOCHS * steps)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(inputs))[: steps * BATCH].view(steps, BATCH):
            x = inputs[batch].contiguous(memory_format=torch.channels_last)
            optimizer.zero_grad()
            nn.functional.cross_entropy(net(x), labels[batch], label_smoothing=0.02).backward()
            optimizer.step()
            schedule.step()


def record_layers(net: nn.Module, x: Tensor) -> dict[str, np.ndarray]:
    """Every layer's output. Hooks cannot see the addition, which is what block.relu2 is given."""
    layers = {"input": x.numpy()}
    names = {module: name for name, module in net.named_modules() if not any(module.children())}

    def record(module: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        if names[module] == "block.relu2":
            layers["block.add"] = inputs[0].numpy().copy()
        layers[names[module]] = output.numpy().copy()

    hooks = [module.register_forward_hook(record) for module in names]
    net(x)
    for hook in hooks:
        hook.remove()
    return layers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    folder = parser.parse_args().data
    torch.manual_seed(0)
    net = Net()
    pixels, labels = read_split(folder, "train")
    train(net, normalized(pixels), labels)
    torch.save(net.eval().state_dict(), HERE / "model.pth")

    pixels, labels = read_split(folder, "t10k")
    torch.set_grad_enabled(False)
    guesses = torch.cat([net(part).argmax(1) for part in normalized(pixels).split(500)])
    print(f"test accuracy {(guesses == labels).float().mean():.2%}")
    (HERE / "pictures").mkdir(exist_ok=True)
    chosen = {name: pixels[labels.tolist().index(label)] for name, label in PICTURES.items()}
    for name, picture in chosen.items():
        Image.fromarray(picture).save(HERE / "pictures" / f"{name}.png")
    layers = record_layers(net, normalized(chosen["sneaker"][None]))
    np.savez_compressed(HERE / "sneaker-layers.npz", allow_pickle=False, **layers)


if __name__ == "__main__":
    main()
