"""Lets a Go benchmark and PyTorch take turns on the GPU, with one start of the Go program.

The benchmark finds a folder in REPRISE_BENCH_DIR, and reads requests from its standard input as lines of JSON:

- "prepare" has it capture a graph over the tensors "0", "1" and so on of NAME.safetensors. It writes the result of one
  replay to NAME.f32 as float32, and replies with its shape.
- "time" has it make that many calls and one sync, and reply with the microseconds a call.

A reply is a line of JSON after "reply: ". At any error the benchmark says what went wrong, and exits. A program that
can go on replies with an "error" instead.
"""

import contextlib
import json
import os
import queue
import select
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import torch
from safetensors.torch import save_file

REPLY_PREFIX = "reply: "
PATIENCE_SECONDS = 30
EXIT_SECONDS = 10
PAUSE_SECONDS = 300
TRIAL_CALLS, MOST_CALLS = 10, 4000

# A Timer makes that many calls and one sync, and returns the microseconds a call.
Timer = Callable[[int], float]


@dataclass(frozen=True)
class Reply:
    backend: str
    shape: list[int] | None = None
    microseconds: float = 0
    nodes: int = 0
    kernels: Sequence[str] = ()  # their names
    operations: int = 0
    weight_bytes: int = 0
    error: str = ""


class Server:
    """A program that answers requests. It starts at the first one, and again at the first after a stop."""

    def __init__(self, command: list[str], folder: Path, environment: Mapping[str, str] | None = None) -> None:
        self.command = command
        self.folder = folder
        self.environment = {"REPRISE_BENCH_DIR": str(folder), **(environment or {})}
        self.process: subprocess.Popen[str] | None = None
        self.lines: queue.SimpleQueue[str] = queue.SimpleQueue()

    def prepare(self, name: str, inputs: Sequence[torch.Tensor]) -> None:
        """Does not wait, so that PyTorch can get ready while Reprise compiles. Follow it with result."""
        save_file({str(i): x for i, x in enumerate(inputs)}, self.folder / f"{name}.safetensors")
        self.send("prepare", name)

    def result(self, name: str, patience: float = PATIENCE_SECONDS) -> tuple[torch.Tensor, Reply]:
        """Waits for the oldest prepare that has not been answered."""
        reply = self.receive(patience)
        data = bytearray((self.folder / f"{name}.f32").read_bytes())
        return torch.frombuffer(data, dtype=torch.float32).reshape(reply.shape or []), reply

    def timer(self, name: str, patience: float = PATIENCE_SECONDS, any_backend: bool = False) -> Timer:
        def time_calls(calls: int) -> float:
            self.send("time", name, calls)
            reply = self.receive(patience)
            if reply.backend != "cuda" and not any_backend:
                raise RuntimeError(f"{self.command[0]} runs on {reply.backend}, so its times cannot be compared")
            return reply.microseconds

        return time_calls

    def start(self) -> "subprocess.Popen[str]":
        process = subprocess.Popen(
            self.command,
            env=os.environ | self.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        assert process.stdout
        self.lines = queue.SimpleQueue()
        threading.Thread(target=forward_lines, args=(process.stdout, self.lines), daemon=True).start()
        return process

    def send(self, action: str, name: str = "", calls: int = 0) -> None:
        if self.process is None:
            self.process = self.start()
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError):  # receive then says why the program has exited
            print(json.dumps({"action": action, "name": name, "calls": calls}), file=self.process.stdin, flush=True)

    def receive(self, patience: float = PATIENCE_SECONDS) -> Reply:
        """Kills a program that is silent for that many seconds, so that it cannot disturb the others."""
        deadline = time.monotonic() + patience
        printed = ""
        while True:
            try:
                line = self.lines.get(timeout=max(deadline - time.monotonic(), 0))
            except queue.Empty:
                self.kill()
                raise RuntimeError(f"{self.command[0]} gave no reply in {patience:.0f} s:\n{printed}") from None
            if not line:
                self.lines.put(line)  # a later receive must find the end too
                raise RuntimeError(f"{self.command[0]} exited without a reply:\n{printed}")
            if line.startswith(REPLY_PREFIX):
                break
            printed += line

        reply = Reply(**json.loads(line.removeprefix(REPLY_PREFIX)))
        if reply.error:
            raise RuntimeError(reply.error)
        return reply

    def kill(self) -> None:
        """Does not wait. The program has nothing to save."""
        if self.process is not None:
            self.process.kill()

    def close(self) -> None:
        process = self.process
        if process is None:
            return
        self.process = None
        process.kill()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(EXIT_SECONDS)
        assert process.stdin
        with contextlib.suppress(BrokenPipeError):
            process.stdin.close()


class Benchmark(Server):
    """One benchmark of a Go test binary."""

    def __init__(self, binary: str, function: str, folder: Path, environment: Mapping[str, str] | None = None) -> None:
        command = [binary, "-test.run=^$", f"-test.bench=^{function}$", "-test.benchtime=1x"]
        super().__init__(command, folder, environment)


def forward_lines(output: IO[str], lines: "queue.SimpleQueue[str]") -> None:
    """An empty string marks the end."""
    with output:
        for line in output:
            lines.put(line)
    lines.put("")


def close_all(servers: Sequence[Server]) -> None:
    """Lets them exit side by side."""
    for server in servers:
        server.kill()
    for server in servers:
        server.close()


def announce_ready(pause: bool) -> None:
    """Says that timing comes next. With pause, it waits for a line on the standard input, or for the end of that."""
    print("\nready", flush=True)
    if not pause:
        return
    readable, _, _ = select.select([sys.stdin], [], [], PAUSE_SECONDS)
    if not readable:
        print(f"No line came in {PAUSE_SECONDS} s, so other work may disturb the times.", flush=True)


def capture(call: Callable[[], torch.Tensor]) -> tuple[torch.cuda.CUDAGraph, torch.Tensor]:
    """Returns a CUDA graph of the call, and the tensor that its replays write."""
    for _ in range(3):
        call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = call()
    return graph, result


def pytorch_timer(call: Callable[[], object]) -> Timer:
    synchronize = torch.cuda.synchronize if torch.cuda.is_available() else torch.cpu.synchronize

    def time_calls(calls: int) -> float:
        synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            call()
        synchronize()
        return (time.perf_counter() - start) / calls * 1e6

    return time_calls


def take_turns(timers: Sequence[Timer], rounds: int, turn_microseconds: float) -> list[float]:
    """Returns each timer's median over the rounds. A short trial finds how many calls fill its turn."""
    counts = []
    for timer in timers:
        timer(TRIAL_CALLS)  # the first calls are slower
        fitting = int(turn_microseconds / timer(TRIAL_CALLS))
        counts.append(min(max(fitting, TRIAL_CALLS), MOST_CALLS))

    times: list[list[float]] = [[] for _ in timers]
    for _ in range(rounds):
        for timer, count, own in zip(timers, counts, times, strict=True):
            timer(TRIAL_CALLS)  # the GPU switches from the other process here, and not while it is timed
            own.append(timer(count))
    return [statistics.median(own) for own in times]


def distance(got: torch.Tensor, want: torch.Tensor) -> float:
    """Returns the largest difference between two elements, or NaN if there is one."""
    if got.shape != want.shape:
        raise RuntimeError(f"a result has the shape {list(got.shape)}, and not {list(want.shape)}")
    return float((got.cpu().double() - want.cpu().double()).abs().max())


def verdict(figure: float, target: float, at_least: bool = False) -> str:
    met = figure >= target if at_least else figure <= target
    return f"{figure:.2f} ({target:g}: {'met' if met else '**missed**'})"


def pytorch_device(check_only: bool, flag: str = "--check-only") -> str:
    """Only a check can do without a GPU."""
    if torch.cuda.is_available():
        return "cuda"
    if not check_only:
        raise SystemExit(f"PyTorch finds no GPU. {flag} needs none.")
    return "cpu"


def describe(device: str) -> str:
    name = torch.cuda.get_device_name() if device == "cuda" else "the CPU"
    return f"PyTorch {torch.__version__} on {name}"


def print_row(cells: Sequence[str]) -> None:
    """Writes a row of a Markdown table in one piece, so that threads may share the table."""
    print(f"| {' | '.join(cells)} |\n", end="", flush=True)


def print_headings(headings: Sequence[str]) -> None:
    print_row(headings)
    print_row(["---"] * len(headings))
