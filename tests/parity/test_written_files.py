"""The real libraries read what `refcnn convert` writes."""

import json
import resource
import signal
import subprocess

import numpy as np
import pytest
import safetensors.torch
import torch

TYPES = ["float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "bool"]
TYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


@pytest.fixture
def state():
    torch.manual_seed(1)
    tensors = {name: (torch.rand(2, 3) * 99).to(getattr(torch, name)) for name in TYPES}
    tensors['größe "*/x'] = torch.randn(2, 3, 4, 5)
    return {**tensors, "scalar": torch.randn(()), "empty": torch.empty(0)}


@pytest.fixture
def source(state, tmp_path):
    torch.save(state, tmp_path / "source.pth")
    return tmp_path / "source.pth"


@pytest.mark.parametrize(
    ("name", "load", "keeps_types"),
    [
        ("out.pth", lambda path: torch.load(path, weights_only=True), True),
        ("out.pt", lambda path: torch.load(path, weights_only=True, mmap=True), True),
        ("out.safetensors", safetensors.torch.load_file, True),
        ("out.npz", lambda path: dict(np.load(path)), False),
        ("out.txt", lambda path: json.loads(path.read_text(encoding="utf-8")), False),
    ],
)
def test_every_type(refcnn, state, source, tmp_path, name, load, keeps_types):
    refcnn("convert", source, tmp_path / name)
    loaded = load(tmp_path / name)
    assert loaded.keys() == state.keys()
    for key, tensor in state.items():
        assert torch.equal(torch.as_tensor(loaded[key], dtype=torch.float64), tensor.double())
        assert not keeps_types or loaded[key].dtype == tensor.dtype


@pytest.mark.parametrize(("order", "axes"), [("hwio", (2, 3, 1, 0)), ("ohwi", (0, 2, 3, 1))])
def test_kernel_order(refcnn, state, source, tmp_path, order, axes):
    refcnn("convert", source, tmp_path / "w.npy", "--only", "gr*", "--kernel-order", order)
    assert np.array_equal(np.load(tmp_path / "w.npy"), state['größe "*/x'].permute(axes))


def test_bare_file_and_its_printed_layout(refcnn, state, source, tmp_path):
    bare = tmp_path / "w.bin"
    flags = refcnn("convert", source, bare, "--only", "float??", "--dtype", "float64").stdout
    wanted = torch.stack([state[name].double() for name in TYPES[:3]])
    assert np.array_equal(np.fromfile(bare), wanted.flatten())
    refcnn("convert", bare, tmp_path / "back.npz", *flags.split())
    assert np.array_equal(np.load(tmp_path / "back.npz")["float16"], wanted[2])


def test_c_header_compiles_to_the_same_values(refcnn, state, source, tmp_path):
    refcnn("convert", source, tmp_path / "w.h")
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "w.h"\n'
        "int main(void) { return fwrite(w_gr_e_x, sizeof w_gr_e_x, 1, stdout) != 1; }\n"
    )
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    subprocess.run(["cc", *strict, "main.c", "-o", "main"], cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "main"]) == state['größe "*/x'].numpy().tobytes()


@pytest.mark.parametrize("name", ["out.npz", "out.safetensors", "out.txt"])
def test_no_room_leaves_the_earlier_file(refcnn, source, tmp_path, name):
    def allow_few_bytes():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))

    (tmp_path / name).write_text("earlier")
    command = [refcnn.path, "convert", source, tmp_path / name]
    done = subprocess.run(command, preexec_fn=allow_few_bytes, capture_output=True, text=True)
    assert done.returncode == 2
    assert f"{name}: cannot be written" in done.stderr
    assert (tmp_path / name).read_text() == "earlier"
    assert {path.name for path in tmp_path.iterdir()} == {name, source.name}


def test_source_may_be_a_pipe(refcnn, state, source, tmp_path):
    command = [refcnn.path, "convert", "/dev/stdin", tmp_path / "out.npz"]
    subprocess.run(command, input=source.read_bytes(), check=True)
    assert np.load(tmp_path / "out.npz").keys() == state.keys()
