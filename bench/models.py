"""Times real models from ONNX files beside compiled PyTorch, in float16, and checks their values.

The models are those of onnx_models.py, from both of PyTorch's exporters. The peers are those of models_peer.py. Each
side takes inputs that are on the device, and returns an output that the caller owns. A distance is the largest
difference from PyTorch's output in float32.

First everything is exported and compiled, side by side. Then it prints "ready", and times one thing at a time. Whatever
fails is marked in its table, and explained on the standard error.
"""

import argparse
import contextlib
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed, wait
from pathlib import Path

from attempt import FAILED, Attempt, Deadline
from chart import BLUE, DARK_GREY, LIGHT_GREY, Bar, bar_chart
from models_setup import PEERS, Contest, Entrant, File, NewProcess, Workshop
from turns import (
    announce_ready,
    close_all,
    describe,
    distance,
    print_headings,
    print_row,
    pytorch_device,
    take_turns,
    verdict,
)

# These say how many times as fast as compiled PyTorch each model is meant to be.
TARGETS = {"minilm-1x32": 1.4, "minilm-32x128": 1.0, "vocoder-8": 2.0, "whisper-tiny": 1.0, "resnet50-1": 1.0}
MOST_GAP = 1.1  # between the exporters
MOST_SECONDS = {"empty": 5.0, "warm": 0.5}  # to the first result, by the state of the kernel cache
MOST_ERROR = 2  # as a multiple of compiled PyTorch's
MOST_PEER_ERROR = 0.02  # as a share of the output's largest magnitude

EXPORTERS = ("dynamo", "traced")
COMPILED_PEERS = ("frozen", "compiled")
DYNAMIC_MODEL, LENGTHS = "minilm-32x128", (32, 40, 57, 128)
TURN_MICROSECONDS = 20_000
TURN_PATIENCE_SECONDS, COUNT_PATIENCE_SECONDS = 10, 15
# These are from the data sheets: the memory's bytes a second, and the tensor cores' dense float16 operations a second.
PEAKS = {"H100": (3.35e12, 989e12), "H200": (4.8e12, 989e12)}


def working(entrants: Sequence[Entrant | None]) -> list[Entrant]:
    return [entrant for entrant in entrants if entrant and not entrant.failed]


class Report:
    """Measures and prints each table. Only the first binary is held to the targets."""

    def __init__(self, args: argparse.Namespace, workshop: Workshop, contests: list[Contest]) -> None:
        self.args = args
        self.binary: str = args.binaries[0]
        self.workshop = workshop
        self.contests = contests
        self.attempts: list[Attempt] = []  # those that belong to no contest

    def attempt(self, label: str) -> Attempt:
        attempt = Attempt(label)
        self.attempts.append(attempt)
        return attempt

    def all_right(self) -> bool:
        entrants = [entrant for contest in self.contests for entrant in contest.entrants()]
        attempts = [*self.attempts, *entrants, *(contest.weighing for contest in self.contests)]
        return not any(attempt.failed for attempt in attempts) and not any(entrant.wrong for entrant in entrants)

    def first_build(self, contest: Contest) -> list[Entrant]:
        """Returns the first binary's entrant for each exporter whose file it runs."""
        return working([contest.ours.get((file.exporter, self.binary)) for file in contest.files])

    def begin_table(self, caption: str, *more_headings: str) -> None:
        binaries = self.args.binaries
        builds = [Path(binary).name for binary in binaries] if len(binaries) > 1 else ["Reprise"]
        print(f"\n{caption}\n")
        print_headings(["model", "exporter", *PEERS, *builds, *more_headings])

    def cells(self, contest: Contest, file: File, show: Callable[[Entrant], str]) -> list[str]:
        builds = [contest.ours.get((file.exporter, binary)) for binary in self.args.binaries]
        cells = [contest.model, file.exporter]
        for entrant in [*contest.peers.values(), *builds]:
            if entrant is None:
                cells.append("")
            else:
                cells.append(FAILED if entrant.failed else show(entrant))
        return cells

    def prepare(self, threads: ThreadPoolExecutor) -> None:
        workshop = self.workshop
        exports = {file: threads.submit(workshop.export, file) for contest in self.contests for file in contest.files}

        def prepare_builds(contest: Contest, file: File) -> None:
            exports[file].result()
            workshop.prepare_builds(contest, file)

        def prepare_contest(contest: Contest) -> Contest:
            parts = [
                threads.submit(workshop.prepare_peer, contest.peers["frozen"]),
                threads.submit(workshop.prepare_plain_peers, contest),
                *(threads.submit(prepare_builds, contest, file) for file in contest.files),
            ]
            wait(parts)
            return contest

        prepared = [threads.submit(prepare_contest, contest) for contest in self.contests]
        dynamic_files = [file for file in exports if file.model == DYNAMIC_MODEL]
        lengths = [threads.submit(self.try_lengths, file, exports[file]) for file in dynamic_files[-1:]]

        self.begin_table(
            "The distance from float32, and the seconds to the first result while all else compiles too."
            f" Reprise may be {MOST_ERROR} times as far as the frozen peer, or as the compiled one if that fails."
        )
        for done in as_completed(prepared):
            self.show_values(done.result())
        for rows in lengths:
            print(f"\nOne sentence through {dynamic_files[-1].label}. Later lengths are meant to compile nothing.\n")
            print_headings(["length", "new kernels", "modules compiled", "first call under load, s"])
            for row in rows.result():
                print_row(row)

    def try_lengths(self, file: File, exported: Future[None]) -> list[list[str]]:
        exported.result()
        rows: list[list[str]] = []
        with self.attempt("new lengths").trying():
            self.workshop.count_compilations(self.binary, file, LENGTHS, rows)
        return rows + [[str(length), FAILED, "", ""] for length in LENGTHS[len(rows) :]]

    def show_values(self, contest: Contest) -> None:
        """A NaN fails each comparison."""
        exported = [file for file in contest.files if not file.failed]
        distances: dict[Entrant, float] = {}
        for peer in working(list(contest.peers.values())) if exported else []:
            with peer.trying():
                want = exported[0].want()
                distances[peer] = distance(peer.output, want)
                peer.wrong = not distances[peer] <= MOST_PEER_ERROR * float(want.abs().max())

        sound = [peer for peer in map(contest.peers.get, COMPILED_PEERS) if peer in distances and not peer.wrong]
        for file in exported:
            for entrant in working([contest.ours.get((file.exporter, binary)) for binary in self.args.binaries]):
                with entrant.trying():
                    distances[entrant] = distance(entrant.output, file.want())
                    entrant.wrong = bool(sound) and not distances[entrant] <= MOST_ERROR * distances[sound[0]]

        def show(entrant: Entrant) -> str:
            text = f"{distances[entrant]:.1e}" if entrant in distances else "no reference"
            if entrant.wrong:
                text += " **wrong**"
            elif not sound and entrant in contest.ours.values():
                text += " **unchecked**"
            return f"{text}, {entrant.first_seconds:.1f}"

        for file in contest.files:
            print_row(self.cells(contest, file, show))

    def show_steady_times(self) -> None:
        self.begin_table(
            "Steady µs a call. Reprise is held against the quicker of the compiled and the frozen peer.",
            "times as fast",
            "slower file / quicker",
        )
        for contest in self.contests:
            entrants = working(contest.entrants())
            timers = [e.guard(e.server.timer(e.name, TURN_PATIENCE_SECONDS, self.args.small)) for e in entrants]
            for entrant, median in zip(entrants, take_turns(timers, self.args.rounds, TURN_MICROSECONDS), strict=True):
                entrant.microseconds = median

            peers = [peer for peer in working([contest.peers[way] for way in COMPILED_PEERS]) if not peer.wrong]
            times = [entrant.microseconds for entrant in self.first_build(contest)]
            gap = verdict(max(times) / min(times), MOST_GAP) if len(times) > 1 else ""
            for file in contest.files:
                ours = working([contest.ours.get((file.exporter, self.binary))])
                speed = ""
                if ours and peers:
                    ratio = min(peer.microseconds for peer in peers) / ours[0].microseconds
                    speed = verdict(ratio, TARGETS[contest.model], at_least=True)
                cells = self.cells(contest, file, lambda e: f"{e.microseconds:.0f}{' **wrong**' if e.wrong else ''}")
                print_row([*cells, speed, gap])

    def chart(self) -> str:
        """Has only what gave the right values, and Reprise's time for the slower file."""
        colours = {"graph": LIGHT_GREY, "compiled": DARK_GREY, "frozen": DARK_GREY}
        groups = {}
        for contest in self.contests:
            peers = working([contest.peers[way] for way in colours])
            bars = [Bar(f"PyTorch {p.name}", p.microseconds, colours[p.name]) for p in peers if not p.wrong]
            ours = self.first_build(contest)
            if ours and not any(entrant.wrong for entrant in ours):
                bars.append(Bar("Reprise", max(entrant.microseconds for entrant in ours), BLUE))
            if bars:
                groups[contest.model] = bars
        return bar_chart("Steady time per call in float16, µs", groups, margin=250, decimals=0)

    def show_kernels(self) -> None:
        self.begin_table("Kernels in a call. For Reprise these are its graph's nodes, and a call of BLAS is one.")
        peers = working([peer for contest in self.contests for peer in contest.peers.values()])
        for peer in peers:
            peer.server.send("count", peer.name)
        deadline = time.monotonic() + COUNT_PATIENCE_SECONDS
        for contest in self.contests:
            for peer in working(list(contest.peers.values())):
                with self.attempt(f"counting the kernels of {peer.label}").trying():
                    peer.nodes = peer.server.receive(deadline - time.monotonic()).nodes
            for file in contest.files:
                print_row(self.cells(contest, file, lambda entrant: str(entrant.nodes or "?")))

    def show_floors(self, machine: str) -> None:
        gpu = next((name for name in PEAKS if name in machine), "H100")
        bandwidth, rate = PEAKS[gpu]
        print(
            f"\nFloors in µs, for an {gpu} SXM: the weights in float16 at {bandwidth / 1e12:g} TB/s, as if none were"
            f" cached, the products' operations at {rate / 1e12:g} TFLOP/s, and Reprise's kernels at 1 µs each.\n"
        )
        print_headings(["model", "weights, MB", "GFLOP", "by bytes", "by operations", "by kernels", "Reprise"])
        for contest in self.contests:
            weight = contest.weight
            cells = [FAILED] * 4
            if not contest.weighing.failed:
                cells = [f"{weight.weight_bytes / 1e6:.1f}", f"{weight.operations / 1e9:.2f}"]
                cells += [f"{weight.weight_bytes / bandwidth * 1e6:.1f}", f"{weight.operations / rate * 1e6:.1f}"]
            ours = self.first_build(contest)
            cells += [str(ours[0].nodes), f"{ours[0].microseconds:.0f}"] if ours else ["", ""]
            print_row([contest.model, *cells])

    def show_first_results(self, threads: ThreadPoolExecutor) -> None:
        """Gives each model a cache of its own. The first process fills it, and the second finds it warm."""
        args = self.args
        print(
            "\nSeconds from a loaded file to the first result on the host, in a new process that has its context."
            f" The cache is Reprise's and the driver's. With it empty, {args.cold_jobs} ran at a time.\n"
        )
        print_headings(["model", "exporter", "cache", "Open", "first call", "both"])
        caches = {}
        for contest in self.contests:
            runnable = [file for file in contest.files if working([contest.ours.get((file.exporter, self.binary))])]
            if runnable:
                caches[runnable[0]] = self.workshop.new_folder()

        for state, jobs in (("empty", args.cold_jobs), ("warm", 1)):
            deadline = Deadline(args.first_limit)
            starts = [NewProcess(file, self.workshop.reprise(self.binary, file, caches[file])) for file in caches]
            self.attempts += starts
            wait([threads.submit(start.load, deadline) for start in starts])
            with ThreadPoolExecutor(jobs) as timing:
                for start in starts:
                    timing.submit(self.show_first_result, start, state, deadline)
            close_all([start.server for start in starts])
            caches = {start.file: caches[start.file] for start in starts if not start.failed}

    def show_first_result(self, start: NewProcess, cache_state: str, deadline: Deadline) -> None:
        cells = [FAILED, "", ""]
        if not start.failed:
            with start.trying():
                opening, calling = start.time_first_result(deadline, self.args.patience)
                cells = [f"{opening:.2f}", f"{calling:.2f}", verdict(opening + calling, MOST_SECONDS[cache_state])]
        print_row([start.file.model, start.file.exporter, cache_state, *cells])


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("binaries", nargs="+", help="the bench package's test binary, and any other builds of it to compare")
    add("--filter", default="", help="a regular expression for names such as resnet50-1/dynamo/bench.test")
    add("--keep", type=Path, help="a folder in which to leave the exported models; those already there are used")
    add("--chart", type=Path, help="also draw this SVG file")
    add("--pause", action="store_true", help='after printing "ready", wait for a line on the standard input')
    add("--small", action="store_true", help="try this script on small models, with any backend and no GPU")
    add("--rounds", type=int, default=5)
    add("--jobs", type=int, default=os.cpu_count(), help="how many exports, and how many sessions, get ready at once")
    add("--cold-jobs", type=int, default=1, help="how many first results with an empty cache are timed at once")
    add("--limit", type=float, default=180, help="the seconds that getting ready may take")
    add("--first-limit", type=float, default=120, help="the seconds for all first results with one state of the cache")
    add("--patience", type=float, default=40, help="the seconds that Reprise may take to open or to compile a model")
    args = parser.parse_args()
    if min(args.rounds, args.jobs, args.cold_jobs) < 1:
        parser.error("there must be a round and a job")
    if len({Path(binary).name for binary in args.binaries}) < len(args.binaries):
        parser.error("the binaries need different names")
    for binary in args.binaries:
        if not shutil.which(binary):
            parser.error(f"{binary} is not a program")
    return args


def choose_contests(args: argparse.Namespace, workshop: Workshop) -> list[Contest]:
    contests = []
    for model in TARGETS:
        runs = [(exporter, binary) for exporter in EXPORTERS for binary in args.binaries]
        runs = [run for run in runs if re.search(args.filter, f"{model}/{run[0]}/{Path(run[1]).name}")]
        if runs:
            contests.append(workshop.contest(model, runs, args.keep or workshop.folder))
    if not contests:
        sys.exit(f"The filter matches none of {', '.join(TARGETS)}.")
    return contests


def main() -> None:
    start = time.monotonic()
    args = parse_arguments()
    machine = describe(pytorch_device(args.small, "--small"))
    print(f"ONNX models in float16, beside {machine}.")
    if args.small:
        print("The models are small, so the times mean nothing.")

    with (
        tempfile.TemporaryDirectory() as folder,
        ThreadPoolExecutor(10 * len(TARGETS)) as threads,  # tasks wait for tasks, so each needs a thread
        contextlib.closing(Workshop(Path(folder), args.small, args.jobs, args.limit, args.patience)) as workshop,
    ):
        report = Report(args, workshop, choose_contests(args, workshop))
        report.prepare(threads)
        print(f"\nGetting ready took {time.monotonic() - start:.0f} s.")
        announce_ready(args.pause)

        start = time.monotonic()
        report.show_steady_times()
        if args.chart:
            with report.attempt("the chart").trying():
                args.chart.write_text(report.chart(), encoding="utf-8")
        report.show_kernels()
        report.show_floors(machine)
        report.show_first_results(threads)
        print(f"\nTiming took {time.monotonic() - start:.0f} s.", flush=True)
    if not report.all_right():
        sys.exit("Something failed, or gave wrong values.")


if __name__ == "__main__":
    main()
