"""Times a 4 KiB request through a one-kernel graph in Reprise, C and PyTorch, and prints ratios against the target.

A request goes from ordinary host memory to ordinary host memory. Host times drift, so the three take turns for several
rounds, and each figure is the median of the rounds'. Reprise is compared with the quickest of C's ways to wait.
"""

import argparse
import ctypes
import json
import re
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import torch

HERE = Path(__file__).parent
LENGTH, KINDS, WARM_UP = 1024, 3, 500
WAYS = ("copies", "in-place")
TARGET = 1.6


@dataclass(frozen=True)
class Variant:
    program: str
    way: str
    wait: str


@dataclass(frozen=True)
class Sample:
    """One round of one variant, in microseconds a request."""

    variant: Variant
    median: float
    p99: float
    checksum: float


def output_of(command: list[str]) -> str:
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{command[0]} exited with {done.returncode}:\n{done.stdout}")
    return done.stdout


def reprise(binary: str, count: int) -> Iterator[Sample]:
    output = output_of(
        [binary, "-test.run=^$", "-test.bench=^BenchmarkRequest$", f"-test.benchtime={count}x", "-test.v"]
    )
    for way, wait in zip(WAYS, ("Download", "Stream.Sync"), strict=True):
        line = re.search(rf"^BenchmarkRequest/{way}\S*\s+{count}\s(.*)$", output, re.MULTILINE)
        if not line:
            sys.exit(f"{binary} gave no time for {way}:\n{output}")
        metrics = {unit: float(value) for value, unit in re.findall(r"(\S+)\s+(\S+)", line[1])}
        variant = Variant("Reprise", way, wait)
        yield Sample(variant, metrics["median-ns"] / 1e3, metrics["p99-ns"] / 1e3, metrics["checksum"] / 128)


def c_peer(binary: str, count: int) -> Iterator[Sample]:
    for result in json.loads(output_of([binary, str(count)])):
        variant = Variant("C", result["way"], result["wait"])
        yield Sample(variant, result["median_us"], result["p99_us"], result["checksum"])


def memory_of(pinned: torch.Tensor) -> memoryview:
    array = (ctypes.c_ubyte * pinned.nbytes).from_address(pinned.data_ptr())
    return memoryview(array).cast("B")


class TorchService:
    """PyTorch's graph path, with copies through pinned memory. Its operators cannot use host memory in place."""

    def __init__(self) -> None:
        self.pinned_in = torch.zeros(LENGTH).pin_memory()
        self.pinned_out = torch.zeros(LENGTH).pin_memory()
        # The host's own copies are quicker between plain buffers than between tensors.
        self.bytes_in = memory_of(self.pinned_in)
        self.bytes_out = memory_of(self.pinned_out)
        self.x = torch.zeros(LENGTH, device="cuda")
        self.ones = torch.ones(LENGTH, device="cuda")
        torch.add(self.ones, self.x, alpha=0.5)
        torch.cuda.synchronize()
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph):
            self.y = torch.add(self.ones, self.x, alpha=0.5)

    def serve(self, request: bytes) -> bytes:
        self.bytes_in[:] = request
        self.x.copy_(self.pinned_in, non_blocking=True)
        self.graph.replay()
        self.pinned_out.copy_(self.y)  # this waits, with one call from Python fewer than a separate sync
        return bytes(self.bytes_out)


def packed(values: list[float]) -> bytes:
    return struct.pack(f"{LENGTH}f", *values)


def pytorch(service: TorchService, count: int) -> Sample:
    values = [[(7 * i + 5 * kind) % 64 / 64 for i in range(LENGTH)] for kind in range(KINDS)]
    requests = [packed(request) for request in values]
    want = [packed([0.5 * x + 1 for x in request]) for request in values]
    responses = [b""] * KINDS
    times = []
    for turn in range(WARM_UP + count):
        kind = turn % KINDS
        start = time.perf_counter()
        responses[kind] = service.serve(requests[kind])
        times.append((time.perf_counter() - start) * 1e6)
        if responses[kind] != want[kind]:
            sys.exit("a response of PyTorch's is wrong")

    checksum = sum(
        y * (1 + (i + kind) % 7)
        for kind, response in enumerate(responses)
        for i, y in enumerate(struct.unpack(f"{LENGTH}f", response))
    )
    times = sorted(times[WARM_UP:])
    variant = Variant("PyTorch", "copies", "a blocking copy")
    return Sample(variant, statistics.median(times), times[int(0.99 * (count - 1))], checksum)


def verdict(ours: float, theirs: float) -> str:
    ratio = ours / theirs
    return f"{ratio:.2f}× ({TARGET:g}×: {'met' if ratio <= TARGET else '**missed**'})"


def show(samples: list[Sample]) -> None:
    rounds: defaultdict[Variant, list[Sample]] = defaultdict(list)
    for sample in samples:
        rounds[sample.variant].append(sample)
    medians = {variant: statistics.median(s.median for s in own) for variant, own in rounds.items()}

    print("| program | way | wait | median, µs | its range over the rounds | 99th percentile |")
    print("|---|---|---|---|---|---|")
    for variant, own in rounds.items():
        spread = f"{min(s.median for s in own):.1f} to {max(s.median for s in own):.1f}"
        p99 = statistics.median(s.p99 for s in own)
        print(f"| {variant.program} | {variant.way} | {variant.wait} | {medians[variant]:.1f} | {spread} | {p99:.1f} |")

    def best(program: str, ways: tuple[str, ...]) -> float:
        return min(median for v, median in medians.items() if v.program == program and v.way in ways)

    print("\n| way | Reprise, µs | C's quickest | as a multiple of C | PyTorch, with copies |")
    print("|---|---|---|---|---|")
    rows: dict[str, tuple[str, ...]] = {way: (way,) for way in WAYS}
    rows["the best of each"] = WAYS
    for label, ways in rows.items():
        ours = best("Reprise", ways)
        theirs = best("C", ways)
        print(f"| {label} | {ours:.1f} | {theirs:.1f} | {verdict(ours, theirs)} | {best('PyTorch', WAYS):.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="the bench package's test binary")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--requests", type=int, default=3000, help="how many are timed in a round, of each variant")
    args = parser.parse_args()
    if args.rounds < 1 or args.requests < KINDS:
        parser.error(f"there must be a round, and at least {KINDS} requests")

    samples: list[Sample] = []
    with tempfile.TemporaryDirectory() as folder:
        peer = str(Path(folder, "request"))
        command = ["nvcc", "-O2", "-arch=native", str(HERE / "request.cu"), "-o", peer, "-lcuda"]
        with subprocess.Popen(command) as compiler:
            service = TorchService()
        if compiler.returncode != 0:
            sys.exit("the C peer did not compile")
        for _ in range(args.rounds):
            samples += reprise(args.binary, args.requests)
            samples += c_peer(peer, args.requests)
            samples.append(pytorch(service, args.requests))

    for sample in samples:
        if sample.checksum != samples[0].checksum:
            sys.exit(f"{sample.variant} gives {sample.checksum}, not {samples[0].checksum}")
    print(f"A 4 KiB request on {torch.cuda.get_device_name()}, beside PyTorch {torch.__version__}.")
    print("All compute the same values.\n")
    show(samples)


if __name__ == "__main__":
    main()
