"""Times a frame of two streaming audio models beside ONNX Runtime on the CPU, and checks their values against it.

Both sides take a frame from the host and give its result to the host, in float32. Reprise keeps the model's state on
the device. ONNX Runtime is called from Python, with one thread and with its default number. An error is the largest
difference from ONNX Runtime over a run of frames, as a share of its largest result.

A batch has a frame of each of many streams. Batches that take turns can carry as many streams as fit in a frame's time.
"""

import argparse
import contextlib
import itertools
import math
import shutil
import sys
import tempfile
import time
import wave
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy
import onnxruntime
import torch
from attempt import FAILED, Attempt, Deadline
from turns import Benchmark, Timer, announce_ready, close_all, distance, print_headings, print_row, take_turns, verdict

SAMPLE_RATE = 16_000
SILERO_FRAME, SILERO_CONTEXT = 512, 64  # samples; the end of the frame before precedes each frame
SILERO_FRAME_MICROSECONDS = SILERO_FRAME / SAMPLE_RATE * 1e6
SPECTRUM_WINDOW = 512

BATCHES, SMALL_BATCHES = (256, 4096, 16384), (2, 5)
FRAMES, FEW_FRAMES = 100, 3
MOST_ERROR = 1e-3
TURN_MICROSECONDS = 30_000
TURN_PATIENCE_SECONDS = 10
SPIN_SECONDS = 0.05

# These are a model's inputs in order, except that the first is a stack of frames.
Inputs = list[torch.Tensor]


def gtcrn_inputs(folder: Path, frames: int) -> Inputs:
    with wave.open(str(folder / "mix.wav")) as clip:
        samples = numpy.frombuffer(clip.readframes(clip.getnframes()), numpy.int16)
    window = torch.hann_window(SPECTRUM_WINDOW).sqrt()
    audio = torch.tensor(samples) / 2**15
    spectra = torch.stft(audio, SPECTRUM_WINDOW, SPECTRUM_WINDOW // 2, window=window, return_complex=True)
    stack = torch.view_as_real(spectra.T[:frames, None, :, None]).contiguous()
    return [stack, torch.zeros(2, 1, 16, 16, 33), torch.zeros(2, 3, 1, 1, 16), torch.zeros(2, 1, 33, 16)]


def silero_inputs(folder: Path, frames: int, streams: int) -> Inputs:
    """Spreads the streams' starts over the clip."""
    audio = torch.from_numpy(numpy.fromfile(folder / "samples.pcm", numpy.float32))
    windows = audio.unfold(0, SILERO_CONTEXT + SILERO_FRAME, 1)
    starts = torch.arange(streams) * (len(windows) - frames * SILERO_FRAME) // streams
    stack = windows[starts + SILERO_FRAME * torch.arange(frames)[:, None]].contiguous()
    return [stack, torch.zeros(2, streams, 128), torch.tensor(SAMPLE_RATE)]


class RuntimeStream:
    """Feeds frames to ONNX Runtime. An output after the first is the next value of the input in the same position."""

    def __init__(self, model: Path, inputs: Inputs, threads: int) -> None:
        """With 0 threads, ONNX Runtime chooses."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        self.session = onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])
        self.threads = threads
        self.names = [port.name for port in self.session.get_inputs()]
        self.outputs = [port.name for port in self.session.get_outputs()]
        self.frames = list(inputs[0].numpy())
        self.feed = {name: x.numpy() for name, x in zip(self.names, inputs, strict=True)}

    def results(self) -> torch.Tensor:
        return torch.stack([torch.from_numpy(self.next(frame)).flatten() for frame in self.frames])

    def next(self, frame: numpy.ndarray) -> numpy.ndarray:
        self.feed[self.names[0]] = frame
        outputs = self.session.run(self.outputs, self.feed)
        for i in range(1, len(outputs)):
            self.feed[self.names[i]] = outputs[i]
        return outputs[0]

    def time_calls(self, calls: int) -> float:
        start = time.perf_counter()
        for frame in itertools.islice(itertools.cycle(self.frames), calls):
            self.next(frame)
        elapsed = time.perf_counter() - start
        if self.threads != 1:
            time.sleep(SPIN_SECONDS)  # its idle threads spin for a while, which would slow whoever is next
        return elapsed / calls * 1e6


@dataclass(frozen=True)
class Workload:
    model: str
    streams: int
    inputs: Callable[[Path], Inputs]  # its argument is the model's folder


class Row(Attempt):
    """A workload, and the process in which Reprise runs it."""

    def __init__(self, workload: Workload, args: argparse.Namespace, scratch: Path) -> None:
        super().__init__(f"{workload.model} with a batch of {workload.streams}")
        self.workload = workload
        self.args = args
        self.path: Path = args.models / workload.model / "model.onnx"
        folder = Path(tempfile.mkdtemp(dir=scratch))
        environment = {"REPRISE_BENCH_MODEL": str(self.path), "REPRISE_CACHE_DIR": str(folder / "kernels")}
        self.reprise = Benchmark(args.binary, "BenchmarkStreaming", folder, environment)
        self.inputs: Inputs = []
        self.error = math.nan
        self.nodes = 0

    @property
    def right(self) -> bool:
        return not self.failed and self.error <= MOST_ERROR

    def prepare(self, deadline: Deadline) -> None:
        with self.trying():
            self.inputs = self.workload.inputs(self.path.parent)
            self.reprise.prepare("frames", self.inputs)
            want = RuntimeStream(self.path, self.inputs, threads=1).results()
            got, reply = self.reprise.result("frames", deadline.left())
            self.error = distance(got, want) / float(want.abs().max())
            self.nodes = reply.nodes
        if self.failed:
            self.reprise.close()

    def timer(self) -> Timer:
        return self.reprise.timer("frames", TURN_PATIENCE_SECONDS, any_backend=self.args.small)

    def checked_cells(self) -> list[str]:
        return [f"{self.error:.1e}" + ("" if self.right else " **wrong**"), str(self.nodes)]

    def show_beside_runtime(self) -> None:
        cells = [FAILED] + [""] * 5
        if not self.failed:
            with self.trying():
                peers = [RuntimeStream(self.path, self.inputs, threads).time_calls for threads in (1, 0)]
                ours, *theirs = take_turns([self.timer(), *peers], self.args.rounds, TURN_MICROSECONDS)
                times = [f"{microseconds:.0f}" for microseconds in (ours, *theirs)]
                cells = [*self.checked_cells(), *times, verdict(min(theirs) / ours, 1, at_least=True)]
        print_row([self.workload.model, *cells])

    def show_capacity(self) -> None:
        cells = [FAILED] + [""] * 3
        if not self.failed:
            with self.trying():
                (microseconds,) = take_turns([self.timer()], self.args.rounds, TURN_MICROSECONDS)
                carried = self.workload.streams * int(SILERO_FRAME_MICROSECONDS / microseconds)
                cells = [*self.checked_cells(), f"{microseconds:.0f}", f"{carried:,}"]
        print_row([f"{self.workload.streams:,}", *cells])


def silero_workload(frames: int, streams: int) -> Workload:
    return Workload("silero-vad", streams, lambda folder: silero_inputs(folder, frames, streams))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", help="the bench package's test binary")
    parser.add_argument("models", type=Path, help="the folder that has gtcrn and silero-vad")
    parser.add_argument("--pause", action="store_true", help='after printing "ready", wait for a line of input')
    parser.add_argument("--small", action="store_true", help="try this script on small batches, with any backend")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--limit", type=float, default=60, help="the seconds that getting ready may take")
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("there must be a round")
    if not shutil.which(args.binary):
        parser.error(f"{args.binary} is not a program")
    torch.set_num_threads(1)  # a pool's idle threads would compete with what is timed
    print(f"Streaming models, beside ONNX Runtime {onnxruntime.__version__} on the CPU.")
    if args.small:
        print("This is a trial, so the times mean nothing.")

    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as cleanup:
        frames = FEW_FRAMES if args.small else FRAMES
        gtcrn = Workload("gtcrn", 1, lambda folder: gtcrn_inputs(folder, frames))
        singles = [Row(workload, args, Path(folder)) for workload in (gtcrn, silero_workload(frames, 1))]
        sizes = SMALL_BATCHES if args.small else BATCHES
        batches = [Row(silero_workload(FEW_FRAMES, size), args, Path(folder)) for size in sizes]
        rows = singles + batches
        cleanup.callback(close_all, [row.reprise for row in rows])

        deadline = Deadline(args.limit)
        with ThreadPoolExecutor(len(rows)) as threads:
            for row in rows:
                threads.submit(row.prepare, deadline)
        announce_ready(args.pause)

        print("\nOne frame of one stream, in µs from host to host.\n")
        print_headings(["model", "error", "kernels", "Reprise", "ONNX Runtime, 1 thread", "default", "times as fast"])
        for row in singles:
            row.show_beside_runtime()
        print(f"\nBatches of Silero from one caller. A frame lasts {SILERO_FRAME_MICROSECONDS / 1000:g} ms.\n")
        print_headings(["batch", "error", "kernels", "µs, host to host", "streams in real time"])
        for row in batches:
            row.show_capacity()
    if not all(row.right for row in rows):
        sys.exit("Something failed, or gave wrong values.")


if __name__ == "__main__":
    main()
