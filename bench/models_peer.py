"""Runs a model of onnx_models.py with PyTorch, in float16, whenever models.py asks.

It answers the requests that turns.py describes, but makes its own inputs. A request's name is one of these:

- "eager" calls the model.
- "graph" replays a CUDA graph of that. It copies the inputs in and clones the output, so that the caller owns it.
- "compiled" is such a graph of torch.compile with the option "freezing". The option comes too late for Dynamo, which
  has made the weights inputs by then, so nothing that depends on them is folded.
- "frozen" turns freezing on for the whole process, which does make the weights constants.

It has two more actions. "weigh" gives the model's operations and bytes, and "count" gives the kernels of one call.
"""

import argparse
import dataclasses
import json
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
import torch._inductor.config
from onnx_models import CASES
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode
from turns import REPLY_PREFIX, Reply, capture, pytorch_timer

Model = Callable[..., torch.Tensor]


def graphed(model: Model, inputs: Sequence[torch.Tensor]) -> Callable[[], torch.Tensor]:
    static = [x.clone() for x in inputs]
    graph, result = capture(lambda: model(*static))

    def replay() -> torch.Tensor:
        for destination, x in zip(static, inputs, strict=True):
            destination.copy_(x)
        graph.replay()
        return result.clone()

    return replay


class Peer:
    def __init__(self, name: str, small: bool, folder: Path) -> None:
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.folder = folder
        case = CASES[name]
        # Only weights of four dimensions, which are those of image models, have a channels-last form.
        self.model = case.model(small).to(memory_format=torch.channels_last).half().to(self.device)
        inputs = case.inputs(small).values()
        self.inputs = [(x.half() if x.is_floating_point() else x).to(self.device) for x in inputs]
        self.models: dict[str, Model] = {}
        self.calls: dict[str, Callable[[], torch.Tensor]] = {}

    def prepare(self, way: str) -> Reply:
        """The reply has the time of the first call, which compiles."""
        model = self.model
        if way in ("compiled", "frozen"):
            torch._inductor.config.freezing = way == "frozen"
            model = torch.compile(model, options={"freezing": True})
        start = time.perf_counter()
        model(*self.inputs).cpu()
        first_call = (time.perf_counter() - start) * 1e6

        self.models[way] = model
        if way == "eager" or self.device == "cpu":
            self.calls[way] = lambda: model(*self.inputs)
        else:
            self.calls[way] = graphed(model, self.inputs)
        result = self.calls[way]().float().cpu()
        (self.folder / f"{way}.f32").write_bytes(result.numpy().tobytes())
        return Reply(self.device, shape=list(result.shape), microseconds=first_call)

    def weigh(self) -> Reply:
        """Counts the operations of products and convolutions, and the weights that are not in lookup tables."""
        # The counter knows attention's products, but not every fused form of them.
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            self.model(*self.inputs)
        layers = [layer for layer in self.model.modules() if not isinstance(layer, torch.nn.Embedding)]
        weight_bytes = sum(weight.nbytes for layer in layers for weight in layer.parameters(recurse=False))
        return Reply(self.device, operations=counter.get_total_flops(), weight_bytes=weight_bytes)

    def count(self, way: str) -> Reply:
        """The profiler may slow later launches, so this comes after all timing."""
        if self.device == "cpu":
            return Reply(self.device)
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            self.models[way](*self.inputs)
            torch.cuda.synchronize()
        kernels = sum(event.device_type == torch.autograd.DeviceType.CUDA for event in profile.events())
        return Reply(self.device, nodes=kernels)

    def answer(self, action: str, name: str, calls: int) -> Reply:
        match action:
            case "prepare":
                return self.prepare(name)
            case "time":
                return Reply(self.device, microseconds=pytorch_timer(self.calls[name])(calls))
            case "weigh":
                return self.weigh()
            case "count":
                return self.count(name)
        raise ValueError(f"there is no action {action}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("name", choices=CASES)
    parser.add_argument("folder", type=Path, help="where to write results")
    parser.add_argument("--small", action="store_true")
    args = parser.parse_args()
    torch.set_num_threads(1)  # other peers have the other cores
    torch.set_grad_enabled(False)  # without this, nothing is frozen

    peer = Peer(args.name, args.small, args.folder)
    for line in sys.stdin:
        try:
            reply = peer.answer(**json.loads(line))
        except Exception:
            reply = Reply(peer.device, error=traceback.format_exc(limit=-4))
        print(f"\n{REPLY_PREFIX}{json.dumps(dataclasses.asdict(reply))}\n", end="", flush=True)


if __name__ == "__main__":
    main()
