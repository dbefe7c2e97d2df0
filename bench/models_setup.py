"""The processes that models.py times, and the work that readies them. All of that work goes on side by side."""

import contextlib
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy
import torch
from attempt import Attempt, Deadline
from turns import Benchmark, Reply, Server, close_all

HERE = Path(__file__).parent
PEERS = ("eager", "graph", "compiled", "frozen")  # see models_peer.py
INPUTS = ("ids", "mask", "x")  # a model takes those that it has in this order
CALL = "call"  # the name under which Reprise keeps a model's inputs


def read_tensor(path: Path) -> torch.Tensor:
    return torch.from_numpy(numpy.load(path))


class File(Attempt):
    """What one exporter makes of a model, in a folder as onnx_export.py leaves it."""

    def __init__(self, model: str, exporter: str, parent_folder: Path) -> None:
        super().__init__(f"{model}/{exporter}")
        self.model = model
        self.exporter = exporter
        self.folder = parent_folder / f"{model}-{exporter}"

    def export(self, small: bool, deadline: Deadline) -> None:
        if (self.folder / "want.npy").exists():
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        command = [sys.executable, str(HERE / "onnx_export.py"), self.model, self.exporter, str(self.folder)]
        command += ["--small"] if small else []
        environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
        log_path = self.folder / "export.log"
        with open(log_path, "w") as log:
            done = subprocess.run(
                command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log, timeout=deadline.left()
            )
        if done.returncode != 0:
            raise RuntimeError(f"the export exited with {done.returncode}: {log_path.read_text(errors='replace')}")

    def inputs(self) -> list[torch.Tensor]:
        paths = [self.folder / f"{name}.npy" for name in INPUTS]
        return [read_tensor(path) for path in paths if path.exists()]

    def want(self) -> torch.Tensor:
        return read_tensor(self.folder / "want.npy")


class Entrant(Attempt):
    """One way to run a model: a peer, or a build of Reprise with one exporter's file."""

    def __init__(self, label: str, server: Server, name: str) -> None:
        super().__init__(label)
        self.server = server
        self.name = name  # in requests
        self.output = torch.empty(0)
        self.wrong = False
        self.first_seconds = 0.0
        self.nodes = 0
        self.microseconds = 0.0


class NewProcess(Attempt):
    """A process of Reprise's that is timed up to its first result."""

    def __init__(self, file: File, server: Server) -> None:
        super().__init__(f"the first result of {file.label}")
        self.file = file
        self.server = server

    def load(self, deadline: Deadline) -> None:
        with self.trying():
            self.server.send("load")
            self.server.receive(deadline.left())

    def time_first_result(self, deadline: Deadline, patience: float) -> tuple[float, float]:
        """Returns the seconds that Open took, and those of the first call."""
        self.server.send("open")
        opened = self.server.receive(deadline.left(patience))
        self.server.prepare(CALL, self.file.inputs())
        called = self.server.receive(deadline.left(patience))
        return opened.microseconds / 1e6, called.microseconds / 1e6


@dataclass
class Contest:
    """All the ways to run one model."""

    model: str
    files: list[File]
    peers: dict[str, Entrant]
    ours: dict[tuple[str, str], Entrant]  # by exporter and binary
    weighing: Attempt
    weight: Reply = field(default_factory=lambda: Reply(""))

    def entrants(self) -> list[Entrant]:
        return [*self.peers.values(), *self.ours.values()]


class Workshop:
    """Makes the processes, with their folders, and stops them all at the end."""

    def __init__(self, folder: Path, small: bool, jobs: int, limit: float, patience: float) -> None:
        self.folder = folder
        self.small = small
        self.deadline = Deadline(limit)
        self.patience = patience
        self.exporting = threading.Semaphore(jobs)
        self.opening = threading.Semaphore(jobs)
        self.shared_cache = self.new_folder()
        self.servers: list[Server] = []

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def close(self) -> None:
        self.deadline = Deadline(0)  # work that is still queued must start no process
        close_all(self.servers)

    def reprise(self, binary: str, file: File, cache: Path) -> Server:
        """The cache is for Reprise's kernels and for the driver's, which NVRTC also uses."""
        environment = {
            "REPRISE_BENCH_MODEL": str(file.folder / "model.onnx"),
            "REPRISE_CACHE_DIR": str(cache / "reprise"),
            "CUDA_CACHE_PATH": str(cache / "driver"),
        }
        server = Benchmark(binary, "BenchmarkModel", self.new_folder(), environment)
        self.servers.append(server)
        return server

    def pytorch(self, model: str) -> Server:
        folder = self.new_folder()
        command = [sys.executable, str(HERE / "models_peer.py"), model, str(folder)]
        command += ["--small"] if self.small else []
        server = Server(command, folder, {"TORCHINDUCTOR_COMPILE_THREADS": "4"})  # the default is one a core, for each
        self.servers.append(server)
        return server

    def contest(self, model: str, runs: Sequence[tuple[str, str]], models_folder: Path) -> Contest:
        """Starts nothing. A run is an exporter and a binary."""
        files = {exporter: File(model, exporter, models_folder) for exporter, _ in runs}
        ours = {}
        for exporter, binary in runs:
            server = self.reprise(binary, files[exporter], self.shared_cache)
            ours[exporter, binary] = Entrant(f"{model}/{exporter}/{Path(binary).name}", server, CALL)
        plain = self.pytorch(model)
        frozen = self.pytorch(model)
        peers = {way: Entrant(f"{model}/{way}", frozen if way == "frozen" else plain, way) for way in PEERS}
        return Contest(model, list(files.values()), peers, ours, Attempt(f"weighing {model}"))

    def export(self, file: File) -> None:
        with file.trying(), self.exporting:
            file.export(self.small, self.deadline)

    def ask(self, server: Server, action: str) -> Reply:
        patience = self.deadline.left(self.patience)
        server.send(action)
        return server.receive(patience)

    def prepare_ours(self, entrant: Entrant, file: File) -> None:
        if file.failed:
            entrant.failed = True
            return
        with entrant.trying(), self.opening:
            self.ask(entrant.server, "load")
            opened = self.ask(entrant.server, "open")
            entrant.server.prepare(CALL, file.inputs())
            entrant.output, called = entrant.server.result(CALL, self.deadline.left(self.patience))
            entrant.first_seconds = (opened.microseconds + called.microseconds) / 1e6
            entrant.nodes = called.nodes
        if entrant.failed:
            entrant.server.close()

    def prepare_peer(self, entrant: Entrant) -> None:
        with entrant.trying():
            patience = self.deadline.left()
            entrant.server.send("prepare", entrant.name)
            entrant.output, reply = entrant.server.result(entrant.name, patience)
            entrant.first_seconds = reply.microseconds / 1e6

    def prepare_plain_peers(self, contest: Contest) -> None:
        """These share a process, so what is likeliest to fail comes last."""
        self.prepare_peer(contest.peers["eager"])
        with contest.weighing.trying():
            contest.weight = self.ask(contest.peers["eager"].server, "weigh")
        self.prepare_peer(contest.peers["graph"])
        self.prepare_peer(contest.peers["compiled"])

    def prepare_builds(self, contest: Contest, file: File) -> None:
        entrants = [entrant for (exporter, _), entrant in contest.ours.items() if exporter == file.exporter]
        with ThreadPoolExecutor(len(entrants)) as threads:
            list(threads.map(lambda entrant: self.prepare_ours(entrant, file), entrants))

    def count_compilations(self, binary: str, file: File, lengths: Sequence[int], rows: list[list[str]]) -> None:
        """Calls a text model at each length, with a cache that starts empty. It adds a row for each."""
        if file.failed:
            raise RuntimeError("there is no file")
        cache = self.new_folder()
        ids = file.inputs()[0].flatten()
        seen: set[str] = set()
        modules = 0
        with contextlib.closing(self.reprise(binary, file, cache)) as server:
            self.ask(server, "load")
            self.ask(server, "open")
            for length in lengths:
                sentence = ids[torch.arange(length) % len(ids)][None]
                server.prepare(CALL, [sentence, torch.ones_like(sentence)])
                _, reply = server.result(CALL, self.deadline.left(self.patience))
                compiled = len(list(cache.glob("reprise/*"))) - modules  # the cache has a file for each module
                new_kernels = set(reply.kernels) - seen
                rows.append([str(length), str(len(new_kernels)), str(compiled), f"{reply.microseconds / 1e6:.2f}"])
                modules += compiled
                seen |= new_kernels
