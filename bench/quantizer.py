"""Quantizes trained networks with refcnn and with ONNX Runtime, and prints what each keeps.

The figure is the signal-to-noise ratio of the logits against PyTorch's, on random crops of the
given photographs that neither quantizer saw. The networks are downloaded from huggingface.co.
"""

import argparse
import random
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

import numpy as np
import onnxruntime
import timm
import torch
from numpy.typing import NDArray
from onnxruntime import quantization
from PIL import Image

NETWORKS = [
    "resnet18.a1_in1k",
    "mobilenetv2_100.ra_in1k",
    "efficientnet_b0.ra_in1k",
    "mobilenetv3_small_100.lamb_in1k",
]
CROPS = 48
Array: TypeAlias = NDArray[Any]


class Reader:
    def __init__(self, samples: Array) -> None:
        self.feeds = ({"x": sample[None]} for sample in samples)

    def get_next(self) -> dict[str, Array] | None:
        return next(self.feeds, None)


def peer_logits(model: Path, seen: Array, unseen: Array) -> Array:
    small = model.with_name("peer.onnx")
    quantization.quantize_static(
        model, small, Reader(seen), per_channel=True, activation_type=quantization.QuantType.QUInt8
    )
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    # Without this, its sums saturate on processors that lack VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(small, options)
    return np.concatenate([session.run(None, {"x": sample[None]})[0] for sample in unseen])


def own_logits(refcnn: Path, model: Path, seen: Array, unseen: Array) -> Array:
    np.save(model.with_name("seen.npy"), seen)
    np.save(model.with_name("unseen.npy"), unseen)
    for arguments in (
        ["quantize", model.name, "seen.npy", "-o", "own.safetensors"],
        ["run", "own.safetensors", "unseen.npy", "-o", "logits.npy"],
    ):
        subprocess.run([refcnn, *arguments], cwd=model.parent, check=True, stdout=subprocess.PIPE)
    logits: Array = np.load(model.with_name("logits.npy"))
    return logits


def decibels(got: Array, want: Array) -> float:
    return float(10 * np.log10(np.square(want).sum() / np.square(got - want).sum()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("refcnn", type=Path)
    parser.add_argument("photos", type=Path, nargs="+")
    parser.add_argument("--network", action="append", help="a timm name; may be repeated")
    args = parser.parse_args()

    torch.manual_seed(0)
    random.seed(0)
    crop = timm.data.create_transform(224, is_training=True, color_jitter=0.0)
    photos = [Image.open(path).convert("RGB") for path in args.photos]
    x = torch.stack([crop(photos[i % len(photos)]) for i in range(2 * CROPS)])
    seen, unseen = x[:CROPS].numpy(), x[CROPS:].numpy()
    print("| Network | refcnn, dB | ONNX Runtime, dB |\n|---|---|---|")
    for name in args.network or NETWORKS:
        net = timm.create_model(f"hf-hub:timm/{name}", pretrained=True).eval()
        with TemporaryDirectory() as folder, torch.no_grad():
            model = Path(folder, "net.onnx")
            torch.onnx.export(net, (x[:1],), model, dynamo=False, input_names=["x"])
            want = net(x[CROPS:]).numpy()
            own = decibels(own_logits(args.refcnn.resolve(), model, seen, unseen), want)
            peer = decibels(peer_logits(model, seen, unseen), want)
        print(f"| {name} | {own:.1f} | {peer:.1f} |", flush=True)


if __name__ == "__main__":
    main()
