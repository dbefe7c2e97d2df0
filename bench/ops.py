"""Times single operations of package ops beside PyTorch's, and checks their values against float64.

Each side replays a graph of one operation, on the same operands, which stay on the device. Reprise's replay returns a
new tensor, which is then freed. PyTorch's is a bare graph.replay(). An error is the largest difference from float64's
result, as a share of that result's largest magnitude. Operands are float32 unless a row says otherwise.
"""

import argparse
import contextlib
import re
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import torch
from ops_rows import BASIC, FURTHER, Row
from turns import (
    Benchmark,
    capture,
    describe,
    distance,
    print_headings,
    print_row,
    pytorch_device,
    pytorch_timer,
    take_turns,
    verdict,
)

MOST_RATIO, MOST_MEAN_RATIO = 1.25, 1.0
# Float32's is far below what TF32 would give, and float16's is four times its rounding.
MOST_ERROR = {torch.float32: 2e-5, torch.float16: 2e-3}
TURN_MICROSECONDS = 15_000
SMALL_DIMENSION = 16


@dataclass(frozen=True)
class Settings:
    device: str
    longest: int
    rounds: int  # with none, nothing is timed


@dataclass(frozen=True)
class Outcome:
    nodes: int
    our_error: float
    their_error: float
    right: bool
    # These are Reprise's and PyTorch's microseconds a call.
    times: tuple[float, float] | None


def measure(row: Row, reprise: Benchmark, settings: Settings) -> Outcome:
    operands = row.operands(settings.longest)
    reprise.prepare(row.name, operands)
    want = row.operation(*[x.double() if x.is_floating_point() else x for x in operands])
    resident = [x.to(settings.device) for x in operands]
    theirs = row.operation(*resident)
    ours, reply = reprise.result(row.name)

    if row.exact:
        want = want.to(theirs.dtype)
    peak = float(want.abs().max())
    our_error = distance(ours, want) / peak
    their_error = distance(theirs, want) / peak
    right = our_error <= (0 if row.exact else MOST_ERROR[theirs.dtype])

    times = None
    if settings.rounds:
        graph, _result = capture(lambda: row.operation(*resident))
        timers = [reprise.timer(row.name), pytorch_timer(graph.replay)]
        our_time, their_time = take_turns(timers, settings.rounds, TURN_MICROSECONDS)
        times = (our_time, their_time)
    return Outcome(reply.nodes, our_error, their_error, right, times)


def cells_of(row: Row, outcome: Outcome) -> list[str]:
    error = f"{outcome.our_error:.1e}" + ("" if outcome.right else " **wrong**")
    cells = [row.name, row.description, error, f"{outcome.their_error:.1e}", str(outcome.nodes)]
    if outcome.times:
        ours, theirs = outcome.times
        ratio = verdict(ours / theirs, MOST_RATIO) if row in BASIC else f"{ours / theirs:.2f}"
        cells += [f"{ours:.1f}", f"{theirs:.1f}", ratio]
    return cells


def compare(rows: list[Row], reprise: Benchmark, settings: Settings) -> list[str]:
    """Prints the table, and returns what went wrong."""
    header = ["operation", "size", "Reprise's error", "PyTorch's", "Reprise's nodes"]
    if settings.rounds:
        header += ["Reprise, µs", "PyTorch, µs", "ratio"]
    print_headings(header)

    problems = []
    ratios = []
    for row in rows:
        try:
            outcome = measure(row, reprise, settings)
        except RuntimeError as error:
            # A new process serves the next row, since this one may have lost its device or still owe a reply.
            reprise.close()
            print_row([row.name, row.description, "**failed**"] + [""] * (len(header) - 3))
            problems.append(f"{row.name} failed: {error}")
            continue
        print_row(cells_of(row, outcome))
        if not outcome.right:
            problems.append(f"{row.name} gives wrong values.")
        elif outcome.times and row in BASIC:
            ratios.append(outcome.times[0] / outcome.times[1])

    if ratios:
        print(f"\nOf the {len(BASIC)} rows with a target, {len(ratios)} were timed and gave the right values.")
        print(f"Their largest ratio is {verdict(max(ratios), MOST_RATIO)}.")
        print(f"Their geometric mean is {verdict(statistics.geometric_mean(ratios), MOST_MEAN_RATIO)}.")
    return problems


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="the bench package's test binary")
    parser.add_argument("--rows", default="", help="a regular expression that chooses rows by name, such as 'conv|sum'")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--check-only", action="store_true", help="compare the values, and time nothing")
    parser.add_argument("--small", action="store_true", help="shrink the operands to suit REPRISE_BACKEND=sim")
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("there must be a round")
    rows = [row for row in BASIC + FURTHER if re.search(args.rows, row.name)]
    if not rows:
        parser.error("--rows matches none of " + ", ".join(row.name for row in BASIC + FURTHER))
    settings = Settings(
        device=pytorch_device(args.check_only),
        longest=SMALL_DIMENSION if args.small else sys.maxsize,
        rounds=0 if args.check_only else args.rounds,
    )
    torch.backends.cudnn.allow_tf32 = False  # it is off for products by default, but not for convolutions

    print(f"Single operations, beside {describe(settings.device)}.")
    if args.small:
        print(f"Every dimension is cut to at most {SMALL_DIMENSION}.")
    print()
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(Benchmark(args.binary, "BenchmarkOps", Path(folder))) as reprise,
    ):
        problems = compare(rows, reprise, settings)
    if problems:
        sys.exit("\n" + "\n".join(problems))


if __name__ == "__main__":
    main()
