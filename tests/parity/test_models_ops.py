"""Small modules give PyTorch's float64 results by every route, and again after `convert`."""

import copy

import numpy as np
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore")

PICTURE = (2, 4, 10, 12)


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Branches(nn.Module):
    """Many modules and functions in one export, each with an output of its own."""

    def __init__(self, *branches):
        super().__init__()
        modules = [b if isinstance(b, nn.Module) else Function(b) for b in branches]
        self.branches = nn.ModuleList(modules)

    def forward(self, x):
        return [branch(x * 1.5) for branch in self.branches]


def write_through_views(x):
    early = x[:, 1:3]
    x[:, 0] *= 2
    x[..., 1::3] = x[..., :4].sigmoid()
    x.transpose(1, 2)[:, 3].relu_()
    x.view(2, -1)[:, 150:170] = 0.25
    return x + early.mean()


def read_after_write(x):
    alias = x.detach()
    kept = x.clone()
    x.relu_()
    return alias + kept


def assign_into_zeros(x):
    y = torch.zeros(2, 6, 10, 12, dtype=x.dtype)
    y[:, 1:5] += x
    return y


def assign_by_mask(x):
    mask = x > 0
    mask |= x < -1
    x[mask] = 0.5
    x[:, x[0, :, :, 0] < 0] = -2
    return x


def decode_boxes(x):
    rows, columns = torch.meshgrid(torch.arange(10), torch.arange(12), indexing="ij")
    grid = torch.stack((columns, rows), 2).to(x.dtype)
    y = x.permute(0, 2, 3, 1).contiguous().sigmoid()
    centre, size = y.split((2, 2), -1)
    return torch.cat(((centre * 2 + grid) * 8, (size * 2) ** 2), -1).view(2, -1, 4)


def without_gradient(x):
    with torch.no_grad():
        return x.abs() + 1


class StandardisedConv(nn.Conv2d):
    def forward(self, x):
        deviation, mean = torch.std_mean(self.weight, (1, 2, 3), keepdim=True, unbiased=False)
        return F.conv2d(x, (self.weight - mean) / deviation)


def spectrogram(x, *arguments, **options):
    return torch.stft(x.flatten(1), *arguments, **options, return_complex=True)


def resize(**arguments):
    return lambda x: F.interpolate(x, **arguments)


CASES = {
    "convolutions": lambda: Branches(
        nn.Conv2d(4, 6, 4, padding="same", groups=2),
        nn.Conv2d(4, 3, (3, 1), stride=2, padding=(2, 1), dilation=2, padding_mode="circular"),
        nn.Conv2d(4, 3, 3, padding=1, padding_mode="replicate", bias=False),
        nn.ConvTranspose2d(4, 6, 3, stride=2, padding=1, output_padding=1, groups=2),
        nn.utils.parametrizations.weight_norm(nn.Conv2d(4, 3, 3)),
        nn.Sequential(nn.Flatten(2), nn.Conv1d(4, 3, 5, 2), nn.ConvTranspose1d(3, 2, 4, 2)),
        nn.Sequential(nn.Unflatten(1, (2, 2)), nn.Conv3d(2, 3, 2), nn.MaxPool3d((1, 2, 2))),
        nn.Linear(12, 5),
        nn.Sequential(nn.Flatten(), nn.Linear(480, 5, bias=False)),
        StandardisedConv(4, 2, 3),
    ),
    "norms": lambda: Branches(
        nn.BatchNorm2d(4),
        nn.BatchNorm2d(4, affine=False),
        nn.InstanceNorm2d(4, affine=True),
        nn.GroupNorm(2, 4),
        nn.LayerNorm((10, 12)),
        lambda x: F.normalize(x, dim=1),
        lambda x: x.std((2, 3)) + x.var((2, 3), unbiased=False),
    ),
    "activations": lambda: Branches(
        *(kind() for kind in (nn.ReLU6, nn.SELU, nn.Mish, nn.Hardswish, nn.Hardsigmoid, nn.SiLU)),
        *(kind() for kind in (nn.GELU, nn.Softsign, nn.LogSigmoid, nn.Dropout2d, nn.GLU)),
        nn.ELU(0.5, inplace=True),
        nn.CELU(0.5),
        nn.PReLU(4),
        nn.GELU("tanh"),
        nn.Softplus(2),
        nn.Hardtanh(-0.5, 2),
        nn.LogSoftmax(2),
        lambda x: torch.where(x > 0.25, x * x, -x),
        lambda x: x.masked_fill(torch.arange(12) > 7, -torch.inf).softmax(-1),
        lambda x: (1 - x).clamp(min=0.5).log() / 3,
    ),
    "pools": lambda: Branches(
        nn.MaxPool2d(3, 2, 1, ceil_mode=True),
        nn.MaxPool2d(2, dilation=2),
        nn.AvgPool2d(3, 2, 1, count_include_pad=False),
        nn.AdaptiveAvgPool2d((5, 3)),
        nn.AdaptiveMaxPool2d(1),
        nn.Sequential(nn.Flatten(2), nn.AvgPool1d(3), nn.MaxPool1d(2)),
        lambda x: x.max(1, keepdim=True)[0] + x.amin(1, keepdim=True) + x.sum(1, keepdim=True),
    ),
    "resizes": lambda: Branches(
        resize(scale_factor=2),
        resize(size=(7, 17)),
        resize(scale_factor=1.5, mode="bilinear"),
        resize(size=(13, 5), mode="bilinear", align_corners=True),
        resize(scale_factor=2, mode="bicubic"),
        nn.PixelShuffle(2),
        nn.PixelUnshuffle(2),
        nn.ReflectionPad2d((1, 2, 3, 0)),
        nn.ConstantPad2d((1, -2, 0, 1), 0.5),
    ),
    "moves": lambda: Branches(
        lambda x: torch.stack(x.unbind(1)[::-1], -1),
        lambda x: x.flip(2, 3).roll(2, 1).repeat(1, 2, 1, 1),
        lambda x: x[:, [2, 0], 1:-1:2].narrow(3, 2, 5).unsqueeze(1).movedim(1, -1),
        lambda x: x * x.mean((2, 3), keepdim=True).expand_as(x),
        lambda x: x @ x.transpose(2, 3),
        lambda x: x.repeat_interleave(2, 2),
        decode_boxes,
        without_gradient,
    ),
    "products": lambda: Branches(
        lambda x: torch.einsum("nchw,ncgw->nhg", x, x * x),
        lambda x: torch.einsum("...hw,wk", x, torch.arange(36).view(12, 3).to(x.dtype)),
        lambda x: F.unfold(x, (3, 2), dilation=(1, 2), padding=1, stride=(2, 1)),
        lambda x: F.unfold(x, 3).unfold(2, 4, 3),
        lambda x: F.normalize(x, 3, 2) + F.normalize(x, 1, 1),
        lambda x: F.cosine_similarity(x, x.flip(3)),
        lambda x: x[..., :5].prod(3) + x.logsumexp(3),
        nn.LPPool2d(2, 2),
    ),
    "spectra": lambda: Branches(
        lambda x: spectrogram(x, 16, 4, 12, torch.arange(12).to(x.dtype)).abs() ** 2,
        lambda x: torch.view_as_real(spectrogram(x, 15, normalized=True, onesided=False)[:, 1:]),
        lambda x: torch.fft.rfft(x, 16, 2, "ortho").transpose(1, 3).imag,
    ),
    "writes": lambda: Branches(write_through_views, read_after_write, assign_into_zeros),
    # The ONNX exporter refuses these, or writes control flow or sequences for them.
    "not-onnx": lambda: Branches(
        nn.utils.parametrizations.spectral_norm(nn.Conv2d(4, 3, 3)),
        nn.LocalResponseNorm(3, alpha=0.5),
        lambda x: torch.cat(x.chunk(5, 3)[::2], 2),
    ),
    "undecomposed": lambda: Branches(
        resize(size=(4, 5), mode="bilinear", antialias=True),
        resize(size=(15, 7), mode="nearest-exact"),
        nn.AdaptiveAvgPool2d((3, 5)),
        nn.AvgPool2d(2, divisor_override=3),
        nn.ChannelShuffle(2),
        lambda x: x.cumsum(2),
        assign_by_mask,
        lambda x: torch.lerp(x, x @ torch.eye(12, dtype=x.dtype).flip(0), 0.3),
        lambda x: F.one_hot(x.argmax(1), 4),
        nn.BatchNorm2d(4, track_running_stats=False),
        nn.RMSNorm(12, eps=1e-3),
        lambda x: F.max_pool2d(x[0], 2),
        lambda x: torch.cat(x.tensor_split(5, 3)[1:] + x.tensor_split([2, -3], 3), 3),
        lambda x: F.scaled_dot_product_attention(x, x * 0.5, x + 1),
        lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True),
        lambda x: F.scaled_dot_product_attention(x, x, x, torch.ones(10, 10).tril(-2) > 0),
        lambda x: F.pad(x[..., :6], (-3, 4, 1, -1), mode="reflect"),
    ),
}
NOT_FOR_ONNX = ("writes", "spectra", "not-onnx", "undecomposed")
ROUTES = [
    *((name, "pt2") for name in CASES),
    *((name, "decomposed") for name in CASES if name != "undecomposed"),
    *((name, "onnx") for name in CASES if name not in NOT_FOR_ONNX),
    *((name, "dynamo") for name in ("norms", "activations", "moves", "writes")),
]


def prepared(model):
    with torch.no_grad():
        for name, tensor in model.state_dict().items():
            if tensor.is_floating_point() and tensor.dim() == 1 and name[-2:] not in ("_u", "_v"):
                tensor.uniform_(0.5, 1.5)
    return model.eval()


def exact(model, x):
    with torch.no_grad():
        y = copy.deepcopy(model).double()(x.double())
    return [t.numpy() for t in torch.utils._pytree.tree_leaves(y)]


def export(model, x, folder, route="pt2", **options):
    if route == "onnx":
        torch.onnx.export(model, (x,), folder / "net.onnx", dynamo=False, **options)
        return folder / "net.onnx"
    if route == "dynamo":
        torch.onnx.export(model, (x,), folder / "net.onnx", dynamo=True, verbose=False)
        return folder / "net.onnx"
    program = torch.export.export(model, (x,), **options)
    program = program.run_decompositions() if route == "decomposed" else program
    torch.export.save(program, folder / "net.pt2")
    return folder / "net.pt2"


def run(refcnn, path, x):
    np.save(refcnn.folder / "x.npy", x.numpy())
    return refcnn.outputs(path, refcnn.folder / "x.npy", "--backend", "reference")


def assert_close(got, want, tolerance):
    assert [g.shape for g in got] == [w.shape for w in want]
    errors = [np.abs(g - w).max() / np.abs(w).max() for g, w in zip(got, want, strict=True)]
    assert not {i: error for i, error in enumerate(errors) if not error <= tolerance}


@pytest.mark.parametrize(("name", "route"), ROUTES)
def test_matches_pytorch(refcnn, tmp_path, name, route):
    torch.manual_seed(1)
    model, x = prepared(CASES[name]()), torch.randn(PICTURE)
    path = export(model, x, tmp_path, route)
    got = run(refcnn, path, x)
    # ONNX holds constants and attributes in float32.
    assert_close(got, exact(model, x), 1e-5 if route in ("onnx", "dynamo") else 1e-10)
    assert_close(refcnn.outputs(path, tmp_path / "x.npy"), got, 1e-5)
    for converted in (tmp_path / "out.safetensors", tmp_path / "out.json"):
        refcnn("convert", path, converted)
        assert_close(run(refcnn, converted, x), got, 0)


class Upscaler(nn.Module):
    def __init__(self):
        super().__init__()
        self.down, self.up = nn.Conv2d(4, 8, 3, 2, 1), nn.PixelShuffle(2)

    def forward(self, x):
        y = self.up(self.down(x))
        y = F.interpolate(y, size=(y.size(2) * 2, y.size(3) * 2), mode="bilinear")
        return y, y.view(y.size(0), -1)


@pytest.mark.parametrize("route", ["pt2", "decomposed", "onnx"])
def test_free_axes_stay_free(refcnn, tmp_path, route):
    model, other = Upscaler().eval(), torch.randn(3, 4, 21, 14)
    if route == "onnx":
        options = {"input_names": ["x"], "dynamic_axes": {"x": [0, 2, 3]}}
    else:
        options = {"dynamic_shapes": (dict.fromkeys([0, 2, 3], torch.export.Dim.AUTO),)}
    path = export(model, torch.randn(PICTURE), tmp_path, route, **options)
    refcnn("convert", path, tmp_path / "out.safetensors")
    for file in (path, tmp_path / "out.safetensors"):
        assert_close(run(refcnn, file, other), exact(model, other), 1e-10)


def test_constants_are_folded_in_their_own_type(refcnn, tmp_path):
    model = Branches(
        lambda x: x + torch.floor(torch.arange(50) * (1 / 49)),
        lambda x: x + torch.linspace(0, 7, 50).long(),
        lambda x: x + (torch.arange(0, 5, 0.1) * 10).int(),
        lambda x: x + (torch.arange(50).to(torch.uint8) * 9).to(torch.int8),
        lambda x: x + torch.hann_window(50) + torch.hamming_window(50, False),
    )
    x = torch.zeros(50)
    got = run(refcnn, export(model, x, tmp_path), x)
    assert_close(got, [y.numpy() for y in model(x)], 1e-6)


def test_an_input_beyond_float32_is_not_made_infinite(refcnn, tmp_path):
    x = torch.full((2,), 1e100, dtype=torch.float64)
    path = export(Function(torch.log), x, tmp_path)
    assert_close(run(refcnn, path, x), [x.log().numpy()], 1e-15)
    assert "too large for float32" in refcnn("run", path, tmp_path / "x.npy", status=2).stderr


def branch_on_size(x):
    return x * 2 if x.shape[1] <= 40 and x.shape[1] % 4 == 0 else x


@pytest.mark.parametrize(
    "size", [torch.export.Dim.AUTO, 4 * torch.export.Dim("quarter", min=2, max=10)]
)
def test_sizes_that_the_export_rules_out_are_refused(refcnn, tmp_path, size):
    path = export(
        Function(branch_on_size), torch.ones(1, 16), tmp_path, dynamic_shapes=({1: size},)
    )
    refcnn("convert", path, tmp_path / "out.safetensors")
    for file in (path, tmp_path / "out.safetensors"):
        assert run(refcnn, file, torch.ones(1, 40))[0].sum() == 80
        for length, condition in ((44, "<= 40"), (18, "% 4")):
            assert (
                condition in refcnn("bench", file, "--input-shape", f"1x{length}", status=2).stderr
            )


@pytest.mark.parametrize("route", ["pt2", "onnx"])
def test_resizes_round_as_their_source_does(refcnn, tmp_path, route):
    random, x = np.random.default_rng(1), torch.randn(1, 2, 6, 26)
    factors = [5 / 3, 1.1, 2.1, 0.7, 1 / 3, *random.uniform(0.3, 3, 6).round(2).tolist()]
    modes = ["nearest", "bilinear", "bicubic"] + ["nearest-exact"] * (route == "pt2")
    model = Branches(
        *(resize(scale_factor=f, mode=mode) for f in factors for mode in modes),
        *(resize(size=(n % 7 + 1, n), mode=mode) for n in range(2, 50, 2) for mode in modes[::3]),
    )
    path = export(model, x, tmp_path, route)
    if route == "onnx":
        session = onnxruntime.InferenceSession(path)
        want = session.run(None, {session.get_inputs()[0].name: x.numpy()})
    else:
        want = [y.numpy() for y in model(x)]
    assert_close(run(refcnn, path, x), want, 1e-5)
    assert_close(refcnn.outputs(path, tmp_path / "x.npy"), want, 1e-5)


def write_through_possible_copy(x):
    y = x.transpose(2, 3)
    y.reshape(2, 2, 2, 12, 10).mul_(2)
    return y


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (nn.Sequential(nn.BatchNorm2d(4)), ["training mode", "model.eval()"]),
        (Function(lambda x: F.dropout(x, 0.5)).eval(), ["training mode", "self.training"]),
        (Branches(torch.sinh, lambda x: x.cumprod(1)), ["sinh (in branches.0)", "cumprod"]),
        (Function(lambda x: torch.cond(x.sum() > 0, torch.tan, torch.cosh, (x,))), ["cond", "tan"]),
        (Function(lambda x: x.long() @ x.long().mT), ["integers"]),
        (Function(lambda x: x.view(torch.int32)), ["bits"]),
        (Function(lambda x: torch.fft.rfft(x).exp().real), ["exp on complex numbers"]),
        (Function(lambda x: F.max_pool2d(x, 2, return_indices=True)[1]), ["indices"]),
        (Function(write_through_possible_copy), ["through a view"]),
    ],
)
def test_refuses(refcnn, tmp_path, model, words):
    path = export(model, torch.randn(PICTURE), tmp_path)
    message = refcnn("bench", path, "--backend", "reference", status=2).stderr
    assert [word for word in words if word not in message] == []
