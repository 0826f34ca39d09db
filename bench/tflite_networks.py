"""Writes the int8 .tflite networks that are timed into a folder. It needs TensorFlow."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import applications, layers


def unit(x: Any, outputs: int, size: Any, stride: int = 1, relu: bool = True) -> Any:
    return layers.Conv2D(outputs, size, stride, "same", activation="relu" if relu else None)(x)


def classifier(inputs: Any, x: Any, classes: int) -> keras.Model:
    pooled = layers.GlobalAveragePooling2D()(x)
    return keras.Model(inputs, layers.Dense(classes, activation="softmax")(pooled))


def residual_blocks(x: Any, widths: tuple[int, ...]) -> Any:
    for width in widths:
        stride = width // x.shape[-1]
        shortcut = unit(x, width, 1, stride, relu=False) if stride > 1 else x
        x = layers.ReLU()(unit(unit(x, width, 3, stride), width, 3, relu=False) + shortcut)
    return x


def resnet18() -> keras.Model:
    inputs = keras.Input((224, 224, 3), 1)
    x = layers.MaxPooling2D(3, 2, "same")(unit(inputs, 64, 7, 2))
    return classifier(inputs, residual_blocks(x, (64, 64, 128, 128, 256, 256, 512, 512)), 1000)


def resnet8() -> keras.Model:
    inputs = keras.Input((32, 32, 3), 1)
    return classifier(inputs, residual_blocks(unit(inputs, 16, 3), (16, 32, 64)), 10)


def squeezenet() -> keras.Model:
    inputs = keras.Input((224, 224, 3), 1)
    x = layers.Conv2D(64, 3, 2, activation="relu")(inputs)
    for stage in ((16, 16), (32, 32), (48, 48, 64, 64)):
        x = layers.MaxPooling2D(3, 2)(x)
        for width in stage:
            x = unit(x, width, 1)
            x = layers.Concatenate()([unit(x, 4 * width, 1), unit(x, 4 * width, 3)])
    return keras.Model(inputs, layers.GlobalAveragePooling2D()(unit(x, 1000, 1)))


def keywords() -> keras.Model:
    inputs = keras.Input((49, 10, 1), 1)
    x = unit(inputs, 64, (10, 4), 2)
    for _ in range(4):
        x = unit(layers.DepthwiseConv2D(3, padding="same", activation="relu")(x), 64, 1)
    return classifier(inputs, x, 12)


NETWORKS: dict[str, Callable[[], keras.Model]] = {
    "mobilenet_v1": partial(applications.MobileNet, weights=None),
    "mobilenet_v2": partial(applications.MobileNetV2, weights=None),
    "resnet18": resnet18,
    "resnet50": partial(applications.ResNet50, weights=None),
    "squeezenet": squeezenet,
    "resnet8": resnet8,
    "keywords": keywords,
    "person": partial(applications.MobileNet, (96, 96, 3), 0.25, weights=None, classes=2),
}


def export(make: Callable[[], keras.Model], folder: Path) -> None:
    keras.utils.set_random_seed(0)
    model = make()
    x = np.random.default_rng(0).normal(size=(2, *model.input_shape[1:])).astype(np.float32)
    for layer in model.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
    model(x, training=True)  # Keeps the values near 1, as a trained network's are.
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: [[x[:1]]]
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = tf.int8
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "net.tflite").write_bytes(converter.convert())
    np.save(folder / "input.npy", np.clip(x[:1] * 30, -128, 127).astype(np.int8))


if __name__ == "__main__":
    for name, maker in NETWORKS.items():
        target = Path(sys.argv[1]) / f"{name}.tflite"
        if not (target / "input.npy").exists():
            export(maker, target)
