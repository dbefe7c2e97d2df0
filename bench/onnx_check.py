"""Checks that real architectures give PyTorch's results when Reprise runs them from ONNX files.

Each model of onnx_models.py is exported in float32 by both of PyTorch's exporters, and each file is run in float32 and
in float16. A distance is the largest difference from PyTorch's float32 output. Rounding to float16 moves PyTorch's own
output by some distance, which shows how much the model magnifies errors, and so sets the limit for both precisions.

A model that ignores its input would pass with no proof of anything. So its "signal", the distance between its outputs
for two inputs, must be far above those limits.
"""

import argparse
import multiprocessing
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import numpy
import onnxscript.optimizer  # noqa: F401 (the dynamo exporter needs it, and it is imported once for all the exports)
import torch
from onnx_export import export
from onnx_models import CASES, Case
from turns import describe, distance, print_headings, print_row

EXPORTERS = ("dynamo", "traced")
MOST_ERROR = {"f32": 0.05, "f16": 3.0}  # as multiples of PyTorch's distance in float16
LEAST_SIGNAL = 0.01
LEAST_SIGNAL_TO_ERROR = 20


@dataclass(frozen=True)
class Reference:
    output: torch.Tensor
    float16_distance: float
    signal: float


def make_reference(case: Case, small: bool, device: str) -> Reference:
    model = case.model(small).to(device)

    def run(dtype: torch.dtype, seed: int = 0) -> torch.Tensor:
        inputs = [x.to(device, dtype if x.is_floating_point() else x.dtype) for x in case.inputs(small, seed).values()]
        return model.to(dtype)(*inputs).cpu()

    output = run(torch.float32)
    signal = distance(run(torch.float32, seed=1), output)
    return Reference(output, distance(run(torch.float16), output), signal)


class Export:
    """A process that exports one model when it is told to. It must be made before any thread, or any use of CUDA."""

    def __init__(self, name: str, exporter: str, small: bool, parent_folder: Path) -> None:
        self.name, self.exporter, self.small = name, exporter, small
        self.folder = parent_folder / f"{name}-{exporter}"
        self.folder.mkdir(parents=True, exist_ok=True)
        self.path = self.folder / "model.onnx"
        self.seconds = 0.0
        self.pipe, other_end = multiprocessing.Pipe()
        self.process = multiprocessing.get_context("fork").Process(target=self.serve, args=(other_end,), daemon=True)
        self.process.start()
        other_end.close()

    def serve(self, pipe: Connection) -> None:
        """Runs in the new process. It replies with what went wrong, or with an empty string."""
        self.pipe.close()
        # The exporters look for a GPU, and a forked process may be unable to use one.
        os.environ.update(CUDA_VISIBLE_DEVICES="", PYTORCH_NVML_BASED_CUDA_CHECK="1")
        with open(self.folder / "export.log", "w") as log:
            os.dup2(log.fileno(), sys.stdout.fileno())
            os.dup2(log.fileno(), sys.stderr.fileno())
        pipe.recv()
        try:
            export(CASES[self.name], self.small, self.exporter, self.path)
            pipe.send("")
        except Exception as error:
            traceback.print_exc()
            pipe.send(f"the export failed: {error.__cause__ or error!r}")

    def run(self, limit: float) -> None:
        start = time.monotonic()
        try:
            self.pipe.send(None)
            failure = self.pipe.recv() if self.pipe.poll(limit) else f"the export took over {limit:g} s"
        except (EOFError, OSError):
            failure = "the export's process died"
        self.seconds = time.monotonic() - start
        self.process.kill()
        if failure:
            raise RuntimeError(failure)


def run_reprise(args: argparse.Namespace, file: Export, precision: str) -> torch.Tensor:
    folder = file.folder / precision
    folder.mkdir(exist_ok=True)
    command = [args.binary, "onnx", "run", str(file.path), "--output", str(folder)]
    command += ["--precision", precision, "--backend", args.backend]
    for name, x in CASES[file.name].inputs(args.small).items():
        numpy.save(folder / f"{name}.npy", x.numpy())
        command += ["--input", f"{name}={folder / name}.npy"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=args.limit)
    except subprocess.TimeoutExpired:
        raise RuntimeError(f"Reprise took over {args.limit:g} s") from None
    (folder / "reprise.log").write_text(done.stdout + done.stderr)
    if done.returncode != 0:
        raise RuntimeError(f"Reprise exited with {done.returncode}: {done.stderr or done.stdout}")
    return torch.from_numpy(numpy.load(folder / "output_0.npy"))


def fault(ours: float, reference: Reference, precision: str) -> str:
    """Returns why a distance is not good enough, or an empty string. A NaN fails each comparison."""
    if not reference.signal >= max(LEAST_SIGNAL_TO_ERROR * reference.float16_distance, LEAST_SIGNAL):
        return "the signal is too weak to prove anything"
    most = MOST_ERROR[precision] * reference.float16_distance
    return "" if ours <= most else f"the limit is {most:.1e}"


def check(
    args: argparse.Namespace, file: Export, precision: str, exported: Future[None], awaited: Future[Reference]
) -> bool:
    """Prints one row of the table, and returns whether it is right."""
    numbers = [""] * 4
    try:
        exported.result()
        start = time.monotonic()
        got = run_reprise(args, file, precision)
        seconds = time.monotonic() - start
        reference = awaited.result(args.limit)
        ours = distance(got, reference.output)
        numbers = [f"{ours:.1e}", f"{reference.float16_distance:.1e}", f"{reference.signal:.2g}", f"{seconds:.0f}"]
        failure = fault(ours, reference, precision)
    except Exception as error:
        failure = " ".join(str(error).replace("|", "/").split())[:500] or repr(error)
    verdict = f"**failed**: {failure}" if failure else "right"
    print_row([file.name, file.exporter, precision, *numbers, f"{file.seconds:.0f}", verdict])
    return not failure


def check_all(args: argparse.Namespace, files: list[Export]) -> list[bool]:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False
    print(f"ONNX models on {args.backend}, beside {describe(device)}.\n")
    headings = ["model", "exporter", "precision", "Reprise's distance", "PyTorch's in float16", "signal"]
    headings += ["run, s", "export, s", "values"]
    print_headings(headings)

    # The references take turns, since a model's seed is the whole process's.
    with (
        ThreadPoolExecutor(args.jobs) as exporting,
        ThreadPoolExecutor(1) as referring,
        ThreadPoolExecutor(args.jobs) as checking,
    ):
        exports = {exporting.submit(file.run, args.limit): file for file in files}
        names = dict.fromkeys(file.name for file in files)
        references = {name: referring.submit(make_reference, CASES[name], args.small, device) for name in names}
        rows = [
            checking.submit(check, args, exports[done], precision, done, references[exports[done].name])
            for done in as_completed(exports)
            for precision in MOST_ERROR
        ]
        return [row.result() for row in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", help="the reprise command")
    parser.add_argument("--backend", default="cuda")
    parser.add_argument("--filter", default="", help="a regular expression for names such as resnet50-1/dynamo")
    parser.add_argument("--small", action="store_true", help="use models and inputs that suit sim and cpu")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many exports, and runs, go on at once")
    parser.add_argument("--limit", type=float, default=120, help="the seconds that an export, or a run, may take")
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the models, outputs and logs")
    args = parser.parse_args()
    chosen = [(name, way) for way in EXPORTERS for name in CASES if re.search(args.filter, f"{name}/{way}")]
    if not chosen:
        parser.error(f"the filter matches none of {', '.join(CASES)}")
    if args.jobs < 1:
        parser.error("there must be a job")
    if not shutil.which(args.binary):
        parser.error(f"{args.binary} is not a program")
    torch.set_num_threads(1)  # the exports fill the cores, and a pool of threads does not survive a fork

    start = time.monotonic()
    with tempfile.TemporaryDirectory() as temporary:
        files = [Export(name, exporter, args.small, args.keep or Path(temporary)) for name, exporter in chosen]
        rows = check_all(args, files)
    print(f"\n{sum(rows)} of {len(rows)} are right, after {time.monotonic() - start:.0f} s.")
    sys.exit(0 if all(rows) else 1)


if __name__ == "__main__":
    main()
