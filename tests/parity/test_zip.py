"""Archives past the limits of plain ZIP agree with Python's zipfile."""

import zipfile

import numpy as np
from safetensors.numpy import load_file, save_file


def test_zip64_members(refcnn, tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 0)
    np.savez_compressed(tmp_path / "w.npz", a=np.float32([1, 2, 3]), b=np.float32([4, 5]))
    refcnn("convert", tmp_path / "w.npz", tmp_path / "w.safetensors")
    got = load_file(tmp_path / "w.safetensors")
    assert {name: x.tolist() for name, x in got.items()} == {"a": [1, 2, 3], "b": [4, 5]}


def test_many_members(refcnn, tmp_path):
    save_file({f"t{i}": np.float32([i]) for i in range(65600)}, tmp_path / "w.safetensors")
    refcnn("convert", tmp_path / "w.safetensors", tmp_path / "w.npz")
    with np.load(tmp_path / "w.npz") as archive:
        assert len(archive) == 65600
        assert archive["t65599"] == 65599
    assert "65600 tensors" in refcnn("inspect", tmp_path / "w.npz").stdout
