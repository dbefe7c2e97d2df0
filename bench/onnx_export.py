"""Exports a model of onnx_models.py in float32, with one of PyTorch's two exporters.

The folder gets model.onnx, a .npy file for each input, and last of all want.npy, which is PyTorch's output for them.
"""

import argparse
from pathlib import Path

import numpy
import torch
from onnx_models import CASES, Case


def export(case: Case, small: bool, exporter: str, path: Path) -> None:
    # The example is not the shape that is run, so that the file's own arithmetic on shapes is put to work.
    example = case.inputs(small, longer_by=2)
    options: dict[str, object] = {"dynamo": exporter == "dynamo"}
    if exporter == "traced":
        options |= {"opset_version": 17, "dynamic_axes": {name: case.dynamic for name in example}}
    elif case.dynamic:
        options |= {"dynamic_shapes": tuple(dict(case.dynamic) for _ in example)}
    torch.onnx.export(case.model(small), tuple(example.values()), path, input_names=list(example), **options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=CASES)
    parser.add_argument("exporter", choices=["dynamo", "traced"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--small", action="store_true", help="use a model and inputs that suit sim and cpu")
    args = parser.parse_args()
    torch.set_num_threads(1)  # other exports have the other cores

    case = CASES[args.name]
    args.folder.mkdir(parents=True, exist_ok=True)
    export(case, args.small, args.exporter, args.folder / "model.onnx")
    inputs = case.inputs(args.small)
    for name, x in inputs.items():
        numpy.save(args.folder / f"{name}.npy", x.numpy())
    want = case.model(args.small)(*inputs.values())
    numpy.save(args.folder / "want.npy", want.numpy())


if __name__ == "__main__":
    main()
