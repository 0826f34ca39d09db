"""Classifies a folder of pictures on a Dask cluster, and prints CSV.

    python score_folder.py ../fashion-mnist/{model.pth,pictures} --graph ../fashion-mnist/model.json

The model travels to the workers with its weights. They must see the pictures at the same paths.
"""

import argparse
import csv
import sys
from pathlib import Path

from distributed import Client

import refcnn

PICTURES_IN_A_TASK = 256
SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".pgm", ".ppm"}


def score(paths: list[Path], model: refcnn.Model) -> list[tuple[object, ...]]:
    """A row for each picture. One that cannot be read gets its error, and stops nothing."""
    labels = model.labels
    rows: list[tuple[object, ...]] = []
    for path in paths:
        try:
            best = model(path).argmax()
            rows.append((path, labels[best] if labels else best, ""))
        except refcnn.Error as error:
            rows.append((path, "", error))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description="Classifies a folder of pictures with Dask.")
    parser.add_argument("model", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--graph", type=Path, help="a description of the checkpoint's layers")
    parser.add_argument("--scheduler", help="a cluster's address; by default a local one starts")
    args = parser.parse_args()

    model = refcnn.Model(args.model, graph=args.graph)
    paths = sorted(p for p in args.folder.resolve().rglob("*") if p.suffix.lower() in SUFFIXES)
    if not paths:
        parser.error(f"{args.folder} holds no pictures")
    tasks = [paths[i : i + PICTURES_IN_A_TASK] for i in range(0, len(paths), PICTURES_IN_A_TASK)]
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(args.scheduler) if args.scheduler else Client(**local) as client:
        shared = client.scatter(model, broadcast=True, hash=False)
        table = csv.writer(sys.stdout)
        table.writerow(["picture", "label", "error"])
        for future in client.map(score, tasks, model=shared):
            table.writerows(future.result())


if __name__ == "__main__":
    main()
