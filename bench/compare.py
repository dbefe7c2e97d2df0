"""Runs `reprise bench` beside the PyTorch and C peers, checks their values, and prints ratios.

Host times drift, so the three take turns for several rounds, and each figure is the median.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from chart import BLUE, DARK_GREY, LIGHT_GREY, Bar, bar_chart

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Times:
    host: float
    steady: float


@dataclass(frozen=True)
class Target:
    """How many times faster than PyTorch's graph path, and how near to C's host time."""

    workload: str
    mode: str
    host: float | None
    steady: float
    near_c: float | None = None

    @property
    def label(self) -> str:
        return self.workload if self.mode == "replay" else f"{self.workload}, fusion off"


TARGETS = [
    Target("single", "replay", 8, 6, near_c=1.6),
    Target("chain", "replay", 8, 10, near_c=1.5),
    Target("chain", "replay-unfused", None, 1.8),
    Target("wide", "replay", 15, 12),
    Target("large", "replay", 8, 2.7),
]

Table = dict[tuple[str, str, str], Times]  # by program, workload and mode


def measure(commands: dict[str, list[str]], rounds: int) -> Table:
    samples: dict[tuple[str, str, str], list[Times]] = defaultdict(list)
    checksums: dict[str, float] = {}
    for turn in range(rounds):
        for program, command in commands.items():
            report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
            if turn == 0:
                print(f"{program}: {report['backend']} on {report['device']}")
            for result in report["results"]:
                workload, checksum = result["workload"], result["checksum"]
                if not math.isclose(checksum, checksums.setdefault(workload, checksum), rel_tol=1e-12):
                    sys.exit(f"{program} {result['mode']} gives {checksum} on {workload}, not {checksums[workload]}")
                samples[program, workload, result["mode"]].append(Times(result["host_us"], result["steady_us"]))
    print("All compute the same values.\n")
    return {
        key: Times(statistics.median(t.host for t in times), statistics.median(t.steady for t in times))
        for key, times in samples.items()
    }


def verdict(ratio: float, target: float | None, at_most: bool = False) -> str:
    if target is None:
        return f"{ratio:.1f}×"
    met = ratio <= target if at_most else ratio >= target
    return f"{ratio:.2f}× ({target:g}×: {'met' if met else '**missed**'})"


def show(table: Table) -> None:
    workloads = list(dict.fromkeys(t.workload for t in TARGETS))
    print(f"| host / steady, µs | {' | '.join(workloads)} |\n|{'---|' * (len(workloads) + 1)}")
    for program, mode in dict.fromkeys((program, mode) for program, _, mode in table):
        cells = (table.get((program, workload, mode)) for workload in workloads)
        print(f"| {program} {mode} | {' | '.join(f'{t.host:.2f} / {t.steady:.2f}' if t else '' for t in cells)} |")

    print("\n| workload | host, against PyTorch | steady, against PyTorch | host, as a multiple of C's best |\n|---|---|---|---|")
    for t in TARGETS:
        ours, torch = table["Reprise", t.workload, t.mode], table["PyTorch", t.workload, "graph"]
        floor = min(times.host for key, times in table.items() if key[:2] == ("C", t.workload))
        print(
            f"| {t.label} | {verdict(torch.host / ours.host, t.host)} | {verdict(torch.steady / ours.steady, t.steady)}"
            f" | {verdict(ours.host / floor, t.near_c, at_most=True)} |"
        )

    eager = table["PyTorch", "chain", "eager"].host / table["Reprise", "chain", "eager"].host
    print(f"\nEager chain, host, against PyTorch's: {verdict(eager, 1.3)}")


def chart(table: Table) -> str:
    series = [("PyTorch", "graph", LIGHT_GREY), ("Reprise", "replay", BLUE), ("C", "rebound", DARK_GREY)]
    groups = {
        workload: [Bar(f"{who} {mode}", table[who, workload, mode].steady, colour) for who, mode, colour in series]
        for workload in dict.fromkeys(t.workload for t in TARGETS)
    }
    return bar_chart("Steady time per call, µs", groups)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reprise", help="the reprise binary")
    parser.add_argument("--rounds", type=int, default=3, choices=range(1, 100), metavar="N")
    parser.add_argument("--chart", type=Path, help="also draw this SVG file")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        floor = str(Path(folder, "floor"))
        subprocess.run(["nvcc", "-O2", "-arch=native", str(HERE / "floor.cu"), "-o", floor, "-lcuda"], check=True)
        commands = {
            "Reprise": [args.reprise, "bench", "--backend", "cuda", "--json"],
            "PyTorch": [sys.executable, str(HERE / "torch_peer.py")],
            "C": [floor],
        }
        table = measure(commands, args.rounds)
    show(table)
    if args.chart:
        args.chart.write_text(chart(table))


if __name__ == "__main__":
    main()
