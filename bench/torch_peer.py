"""PyTorch on the workloads of `reprise bench`, with the same data and the same JSON."""

import json
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch

Tensors = list[torch.Tensor]
Step = Callable[[Tensors], Tensors]
Signature = tuple[tuple[tuple[int, ...], torch.dtype, torch.device], ...]

INPUT_SETS = 3


@dataclass(frozen=True)
class Workload:
    name: str
    lanes: int
    depth: int
    elements: int
    increment: bool = False

    def inputs(self, which: int) -> Tensors:
        i = torch.arange(self.elements, device="cuda")
        return [((7 * i + 13 * lane + 5 * which) % 64).float() / 64 for lane in range(self.lanes)]

    def step(self) -> Step:
        weight = (torch.arange(self.elements, device="cuda") % 32).float() / 32

        def lane(x: torch.Tensor) -> torch.Tensor:
            for _ in range(self.depth):
                x = x + 1 if self.increment else torch.add(weight, x, alpha=0.5)
            return x

        return lambda inputs: [lane(x) for x in inputs]


WORKLOADS = [
    Workload("single", 1, 1, 1024),
    Workload("chain", 1, 32, 1024),
    Workload("wide", 8, 4, 1024),
    Workload("large", 1, 1, 16 << 20, increment=True),
]


class GraphPath:
    """What a PyTorch service does: find the graph, copy in, replay, and clone out."""

    def __init__(self, step: Step, example: Tensors) -> None:
        static = [x.clone() for x in example]
        step(static)
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            outputs = step(static)
        self.step = step  # it holds the weight that the graph reads
        self.graphs = {self.signature(example): (graph, static, outputs)}

    @staticmethod
    def signature(inputs: Tensors) -> Signature:
        return tuple((tuple(x.shape), x.dtype, x.device) for x in inputs)

    def __call__(self, inputs: Tensors) -> Tensors:
        graph, static, outputs = self.graphs[self.signature(inputs)]
        for into, x in zip(static, inputs):
            into.copy_(x)
        graph.replay()
        return [y.clone() for y in outputs]


def checksum(outputs: Tensors) -> float:
    return sum(
        float((y.double() * (1 + (torch.arange(y.numel(), device="cuda") + lane) % 7)).sum())
        for lane, y in enumerate(outputs)
    )


def measure(call: Step, sets: list[Tensors]) -> dict[str, float]:
    stream = torch.cuda.current_stream()
    for i in range(200):
        call(sets[i % INPUT_SETS])
    stream.synchronize()

    hosts: list[float] = []
    for i in range(2000):
        inputs = sets[i % INPUT_SETS]
        start = time.perf_counter()
        call(inputs)
        hosts.append(time.perf_counter() - start)
        stream.synchronize()

    bursts: list[float] = []
    for _ in range(7):
        start = time.perf_counter()
        for i in range(500):
            call(sets[i % INPUT_SETS])
        stream.synchronize()
        bursts.append((time.perf_counter() - start) / 500)

    return {
        "host_us": statistics.median(hosts) * 1e6,
        "steady_us": statistics.median(bursts) * 1e6,
        "checksum": checksum(call(sets[0])),
    }


@torch.inference_mode()
def main() -> None:
    results: list[dict[str, str | float]] = []
    for workload in WORKLOADS:
        sets = [workload.inputs(which) for which in range(INPUT_SETS)]
        step = workload.step()
        for mode, call in (("eager", step), ("graph", GraphPath(step, sets[0]))):
            results.append({"workload": workload.name, "mode": mode, **measure(call, sets)})
    report = {"backend": f"pytorch {torch.__version__}", "device": torch.cuda.get_device_name(), "results": results}
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
