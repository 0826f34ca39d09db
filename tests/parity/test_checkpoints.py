"""What a checkpoint says about its network is used, or the file is refused."""

import copy
import json

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from test_models_architectures import calibrated, timm_folder
from torch import nn
from torch.export.pt2_archive._package import package_pt2
from torch.nn.utils import parametrizations, prune
from torchvision import models

pytestmark = pytest.mark.filterwarnings("ignore")

OTHER_FAMILIES = ("googlenet", "inception", "maxvit", "mnasnet", "swin", "vit")
KNOWN = [name for name in models.list_models(models) if not name.startswith(OTHER_FAMILIES)]


def small(name="resnet", **options):
    torch.manual_seed(1)
    if name == "resnet":
        net = models.ResNet(models.resnet.Bottleneck, [1] * 4, 5, width_per_group=8, **options)
    elif name == "convnext":
        blocks = [
            models.convnext.CNBlockConfig(8, 16, 1),
            models.convnext.CNBlockConfig(16, None, 1),
        ]
        net = models.ConvNeXt(blocks, num_classes=5)
    elif name == "densenet":
        net = models.DenseNet(4, (2, 2), 8, num_classes=5)
    elif name in ("vgg11", "alexnet"):
        with torch.device("meta"):
            net = models.get_model(name)
        for i, layer in enumerate(net.classifier):
            if isinstance(layer, nn.Linear):
                net.classifier[i] = nn.Linear(layer.in_features if i < 2 else 8, 8)
        for layer in net.features.to_empty(device="cpu"):
            if isinstance(layer, nn.Conv2d):
                layer.reset_parameters()
    else:
        net = models.get_model(name, num_classes=5, **options)
    return calibrated(net, 64)


def check_runs_like(refcnn, net, saved, *flags):
    x = torch.randn(1, 3, 64, 64)
    np.save(refcnn.folder / "x.npy", x.numpy())
    torch.save(saved, refcnn.folder / "net.pth")
    (got,) = refcnn.outputs(
        refcnn.folder / "net.pth", refcnn.folder / "x.npy", "--backend", "reference", *flags
    )
    with torch.no_grad():
        want = net.double()(x.double()).numpy()
    assert got.shape == want.shape
    assert np.abs(got - want).max() <= 1e-10 * np.abs(want).max()


def refusal(refcnn, saved):
    torch.save(saved, refcnn.folder / "net.pth")
    return refcnn("bench", refcnn.folder / "net.pth", status=2).stderr


@pytest.mark.parametrize("name", KNOWN)
def test_picture_settings(refcnn, tmp_path, name):
    net = without_weights(name)
    # Views of one number make a small file of any size of model.
    zero = torch.zeros((), dtype=torch.uint8)
    weights = {key: zero.expand(value.shape) for key, value in net.state_dict().items()}
    size = sum(value.numel() for value in weights.values())
    torch.save(
        {"state_dict": weights, "ballast": torch.zeros(size // 100, dtype=torch.uint8)},
        tmp_path / "net.pth",
    )
    notes = refcnn("inspect", tmp_path / "net.pth").stderr
    want = next(iter(models.get_model_weights(name))).transforms()
    resize, crop = want.resize_size[0], want.crop_size[0]
    assert f"Recognised {name} " in notes
    assert f"a {want.interpolation.value} resize to {resize}, a crop to {crop}, " in notes
    assert (
        f"mean {','.join(map(str, want.mean))} and deviation {','.join(map(str, want.std))}"
        in notes
    )


def without_weights(name):
    if not name.startswith("regnet"):
        with torch.device("meta"):
            return models.get_model(name)
    # RegNet works its widths out with tensors, which must hold values.
    original = models.regnet.RegNet

    def on_meta(*args, **options):
        with torch.device("meta"):
            return original(*args, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(models.regnet, "RegNet", on_meta)
        return models.get_model(name)


HEADS = {
    "resnet": ["fc"],
    "alexnet": ["classifier.6", "classifier"],
    "vgg11": ["classifier.6", "classifier"],
    "squeezenet1_1": ["classifier.1"],
    "mobilenet_v2": ["classifier"],
    "mobilenet_v3_small": ["classifier.3", "classifier"],
    "shufflenet_v2_x0_5": ["fc"],
    "efficientnet_b0": ["classifier.1"],
    "densenet": ["classifier"],
    "regnet_y_400mf": ["fc"],
    "convnext": ["classifier.2", "classifier"],
}


@pytest.mark.parametrize("name", HEADS)
def test_whole_module_and_backbone(refcnn, name):
    net = small(name)
    check_runs_like(refcnn, net, {"model": nn.DataParallel(net)})
    for head in HEADS[name]:
        net.set_submodule(head, nn.Identity())
        check_runs_like(refcnn, net, net.state_dict())


def test_settings_of_saved_modules_are_used(refcnn, tmp_path):
    net = small(replace_stride_with_dilation=[False, True, True])
    net.conv1 = nn.Conv2d(3, 64, 3, padding=1, padding_mode="reflect")
    net.bn1.eps = 0.1
    net.relu = nn.LeakyReLU(0.2)
    net.maxpool = nn.AvgPool2d(3, 2, ceil_mode=True)
    net.avgpool = nn.AdaptiveMaxPool2d(1)
    prune.l1_unstructured(net.fc, "weight", 0.5)
    check_runs_like(refcnn, net, net)


class Halved(nn.Sequential):
    def forward(self, x):
        return super().forward(x) / 2


def halve(module, inputs, output):
    return output / 2


def test_code_in_a_file_is_refused(refcnn, tmp_path):
    net = small("squeezenet1_1")
    assert "Halved" in refusal(refcnn, Halved(net))
    for change, cause in [
        (lambda net: setattr(net, "features", Halved(*net.features)), "Halved"),
        (lambda net: net.classifier.append(nn.Softmax(1)), "Softmax"),
        (lambda net: net.classifier.pop(3), "classifier.3"),
        (lambda net: net.features[1].register_forward_hook(halve), "hook"),
    ]:
        change(changed := copy.deepcopy(net))
        assert cause in refusal(refcnn, changed)
    torch.jit.trace(net, torch.ones(1, 3, 32, 32)).save(tmp_path / "net.pt")
    assert "TorchScript" in refcnn("bench", tmp_path / "net.pt", status=2).stderr


def test_stated_architecture(refcnn, tmp_path):
    net = small("squeezenet1_1")
    weights = net.state_dict()
    assert "squeezenet1_0" in refusal(refcnn, {"args": {"model": "squeezenet1_0"}, "net": weights})
    assert "blurnet" in refusal(refcnn, {"arch": "blurnet", "net": weights})
    check_runs_like(refcnn, net, {"arch": "blurnet", "net": weights}, "--arch", "squeezenet")
    check_runs_like(refcnn, net, {"arch": "SqueezeNet", "model_name": "run 7", "net": weights})
    (tmp_path / "config.json").write_text('{"data": {"mean": [0.5]}}')
    assert "data.mean" in refusal(refcnn, weights)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda layer: prune.l1_unstructured(layer, "weight", 0.5),
        nn.utils.weight_norm,
        lambda layer: nn.utils.weight_norm(layer, dim=None),
        lambda layer: parametrizations.weight_norm(layer, dim=1),
        nn.utils.spectral_norm,
        parametrizations.spectral_norm,
        lambda layer: parametrizations.spectral_norm(layer, dim=1),
    ],
)
def test_weights_in_parts(refcnn, wrap):
    net = small()
    for layer in list(net.modules()):
        if isinstance(layer, nn.Conv2d | nn.Linear):
            wrap(layer)
    check_runs_like(refcnn, calibrated(net, 64), net.state_dict())


def test_timm_config_in_its_flat_layout(refcnn, tmp_path):
    net = calibrated(timm.create_model("resnet18", num_classes=3), 64)
    folder = timm_folder(net, tmp_path)
    config = json.loads((folder / "config.json").read_text())
    flat = config.pop("pretrained_cfg") | config | {"input_size": [3, 64, 64], "mean": [0.1] * 3}
    (folder / "config.json").write_text(json.dumps(flat | {"labels": {0: "ant", 2: "cat"}}))
    save_file(net.state_dict(), weights := folder / "best.safetensors")
    picture = Image.fromarray(np.random.default_rng(1).integers(0, 256, (80, 90, 3), np.uint8))
    picture.save(tmp_path / "in.png")
    transform = timm.data.create_transform(**timm.data.resolve_data_config(pretrained_cfg=flat))
    (got,) = refcnn.outputs(weights, tmp_path / "in.png")
    np.testing.assert_allclose(got, net(transform(picture)[None]).detach(), rtol=1e-4)
    (result,) = json.loads(refcnn("run", weights, tmp_path / "in.png", "--json").stdout)
    labels = {best["class"]: best["label"] for best in result["outputs"][0]["top"]}
    assert labels == {0: "ant", 1: "1", 2: "cat"}


def test_programs_with_their_own_names(refcnn, tmp_path):
    net, x = nn.Linear(2, 3), torch.ones(1, 2)
    np.save(tmp_path / "x.npy", x.numpy())
    program = torch.export.export(net, (x,))
    package_pt2(str(tmp_path / "one.pt2"), exported_programs={"encoder": program})
    (got,) = refcnn.outputs(tmp_path / "one.pt2", tmp_path / "x.npy")
    np.testing.assert_allclose(got, net(x).detach(), atol=1e-6)
    package_pt2(str(tmp_path / "two.pt2"), exported_programs={"model": program, "ema": program})
    assert "'ema'" in refcnn("bench", tmp_path / "two.pt2", status=2).stderr
