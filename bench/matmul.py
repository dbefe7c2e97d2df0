"""Times Reprise's bf16 4096³ product beside PyTorch's, and prints the ratio against the target.

A GPU slows as it warms, so the two take turns for several rounds, each starting from idle, and each
figure is the median. Both multiply standard normal values, since the power drawn depends on the data.
A replay returns a result that the caller owns, so PyTorch's graph clones its own.
"""

import argparse
import re
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable

import torch

from compare import verdict

N = 4096
WARM_UP, PRODUCTS = 20, 200
TARGET = 1.05
REST_SECONDS = 0.5


def reprise(binary: str, mode: str) -> float:
    """Returns microseconds a product."""
    command = [binary, "-test.run=^$", f"-test.bench=^BenchmarkMatMul$/{mode}", f"-test.benchtime={PRODUCTS}x", "-test.v"]
    output = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    found = re.search(r"([\d.]+) ns/op", output)
    if not found:
        sys.exit(f"{binary} gave no time:\n{output}")
    return float(found[1]) / 1e3


def pytorch(multiply: Callable[[], torch.Tensor]) -> float:
    """Returns microseconds a product."""

    def repeat(count: int) -> None:
        for _ in range(count):
            multiply()
        torch.cuda.synchronize()

    time.sleep(REST_SECONDS)  # as the GPU does while the other program starts
    repeat(WARM_UP)
    start = time.perf_counter()
    repeat(PRODUCTS)
    return (time.perf_counter() - start) / PRODUCTS * 1e6


def pytorch_modes() -> dict[str, Callable[[], torch.Tensor]]:
    a, b = (torch.randn(N, N, device="cuda").bfloat16() for _ in range(2))
    torch.mm(a, b)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = torch.mm(a, b)

    def replay() -> torch.Tensor:
        graph.replay()
        return result.clone()

    return {"eager": lambda: torch.mm(a, b), "replay": replay}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="the bench package's test binary")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()

    modes = pytorch_modes()
    times: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
    for _ in range(args.rounds):
        for mode, multiply in modes.items():
            times["reprise", mode].append(reprise(args.binary, mode))
            times["pytorch", mode].append(pytorch(multiply))

    print(f"bf16 {N}³ on {torch.cuda.get_device_name()}, beside PyTorch {torch.__version__}")
    for mode in modes:
        ours, theirs = (statistics.median(times[program, mode]) for program in ("reprise", "pytorch"))
        print(
            f"{mode:6}  Reprise {ours:.1f} µs ({2 * N**3 / ours / 1e6:.0f} TFLOP/s)  PyTorch {theirs:.1f} µs"
            f"  ratio {verdict(ours / theirs, TARGET, at_most=True)}"
        )


if __name__ == "__main__":
    main()
