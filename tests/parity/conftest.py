"""Runs the built command, which REFCNN names where it is not in build/."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]


class Command:
    def __init__(self, folder):
        self.path = os.environ.get("REFCNN", ROOT / "build" / "bin" / "refcnn")
        self.folder = folder

    def __call__(self, *args, status=0):
        done = subprocess.run([self.path, *map(str, args)], capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def outputs(self, model, *args):
        """The outputs of `refcnn run`, in the graph's order."""
        out = self.folder / "outputs.npz"
        self("run", model, *args, "-o", out)
        with np.load(out) as archive:
            return list(archive.values())


@pytest.fixture
def refcnn(tmp_path):
    return Command(tmp_path)
