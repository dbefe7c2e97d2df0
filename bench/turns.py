"""Lets a Go benchmark and PyTorch take turns on the GPU, with one start of the Go program.

The benchmark finds a folder in REPRISE_BENCH_DIR, and reads requests from its standard input as lines of JSON:

- "prepare" has it capture a graph over the tensors "0", "1" and so on of NAME.safetensors. It writes the result of one
  replay to NAME.f32 as float32, and replies with its shape.
- "time" has it make that many calls and one sync, and reply with the microseconds a call.

A reply is a line of JSON after "reply: ". At any error the benchmark says what went wrong, and exits.
"""

import contextlib
import json
import os
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import save_file

REPLY_PREFIX = "reply: "
PATIENCE_SECONDS = 30
TRIAL_CALLS, MOST_CALLS = 10, 4000

# A Timer makes that many calls and one sync, and returns the microseconds a call.
Timer = Callable[[int], float]


@dataclass(frozen=True)
class Reply:
    backend: str
    shape: list[int] | None
    microseconds: float
    nodes: int = 0


class Benchmark:
    """A Go benchmark that answers requests. It starts at the first one, and again at the first after a stop."""

    def __init__(self, binary: str, function: str, folder: Path) -> None:
        self.command = [binary, "-test.run=^$", f"-test.bench=^{function}$", "-test.benchtime=1x"]
        self.folder = folder
        self.process: subprocess.Popen[str] | None = None

    def prepare(self, name: str, inputs: Sequence[torch.Tensor]) -> None:
        """Does not wait, so that PyTorch can get ready while Reprise compiles. Follow it with result."""
        save_file({str(i): x for i, x in enumerate(inputs)}, self.folder / f"{name}.safetensors")
        self.send("prepare", name, 0)

    def result(self, name: str) -> tuple[torch.Tensor, Reply]:
        """Waits for the oldest prepare that has not been answered."""
        reply = self.receive()
        data = bytearray((self.folder / f"{name}.f32").read_bytes())
        return torch.frombuffer(data, dtype=torch.float32).reshape(reply.shape or []), reply

    def timer(self, name: str) -> Timer:
        def time_calls(calls: int) -> float:
            self.send("time", name, calls)
            reply = self.receive()
            if reply.backend != "cuda":
                raise RuntimeError(f"Reprise runs on {reply.backend}, so its times cannot be compared")
            return reply.microseconds

        return time_calls

    def send(self, action: str, name: str, calls: int) -> None:
        if self.process is None:
            self.process = subprocess.Popen(
                self.command,
                env=os.environ | {"REPRISE_BENCH_DIR": str(self.folder)},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError):  # receive then says why the benchmark has exited
            print(json.dumps({"action": action, "name": name, "calls": calls}), file=self.process.stdin, flush=True)

    def receive(self) -> Reply:
        assert self.process and self.process.stdout
        deadline = threading.Timer(PATIENCE_SECONDS, self.process.kill)
        start = time.monotonic()
        deadline.start()
        printed = ""
        try:
            for line in self.process.stdout:
                if line.startswith(REPLY_PREFIX):
                    return Reply(**json.loads(line.removeprefix(REPLY_PREFIX)))
                printed += line
            if time.monotonic() - start >= PATIENCE_SECONDS:
                raise RuntimeError(f"{self.command[0]} gave no reply in {PATIENCE_SECONDS} s:\n{printed}")
            raise RuntimeError(f"{self.command[0]} exited without a reply:\n{printed}")
        finally:
            deadline.cancel()

    def close(self) -> None:
        """Stops the benchmark, which has nothing to save."""
        if self.process is not None:
            self.process.kill()
            self.process.communicate()
            self.process = None


def capture(call: Callable[[], torch.Tensor]) -> tuple[torch.cuda.CUDAGraph, torch.Tensor]:
    """Returns a CUDA graph of the call, and the tensor that its replays write."""
    for _ in range(3):
        call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = call()
    return graph, result


def pytorch_timer(call: Callable[[], object]) -> Timer:
    def time_calls(calls: int) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            call()
        torch.cuda.synchronize()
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


def verdict(ratio: float, most: float) -> str:
    return f"{ratio:.2f} ({most:g}: {'met' if ratio <= most else '**missed**'})"


def pytorch_device(check_only: bool) -> str:
    """Only a check can do without a GPU."""
    if torch.cuda.is_available():
        return "cuda"
    if not check_only:
        raise SystemExit("PyTorch finds no GPU. --check-only needs none.")
    return "cpu"


def describe(device: str) -> str:
    name = torch.cuda.get_device_name() if device == "cuda" else "the CPU"
    return f"PyTorch {torch.__version__} on {name}"
