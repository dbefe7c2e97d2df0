"""Times examples/encoder beside PyTorch's CUDA graph, on a seeded model of all-MiniLM-L6-v2's shape in float16.

Both take token ids and a mask that are on the device, and return embeddings that the caller owns. Rounding to float16
moves PyTorch's own embeddings away from float32's, and Reprise's may be at most twice as far.
"""

import argparse
import contextlib
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from transformers import BertConfig, BertModel
from transformers.utils import logging
from turns import Benchmark, capture, describe, distance, pytorch_device, pytorch_timer, take_turns, verdict

PIPELINES = ("default", "fast")
TARGET = 1.0
MOST_ERROR = 2  # as a multiple of PyTorch's
TURN_MICROSECONDS = 30_000


@dataclass(frozen=True)
class Batch:
    ids: torch.Tensor
    mask: torch.Tensor

    @property
    def name(self) -> str:
        return "x".join(map(str, self.ids.shape))

    def to(self, device: str) -> "Batch":
        return Batch(self.ids.to(device), self.mask.to(device))


def seeded_model(small: bool) -> BertModel:
    torch.manual_seed(0)
    width, layers = (48, 2) if small else (384, 6)
    config = BertConfig(
        hidden_size=width, num_hidden_layers=layers, num_attention_heads=12, intermediate_size=4 * width
    )
    model = BertModel(config, add_pooling_layer=False).eval()
    for weight in model.parameters():
        if weight.dim() == 1:  # biases of 0 and gains of 1 would hide a mistake in applying them
            weight.add_(0.1 * torch.randn_like(weight))
    return model


def random_batch(vocabulary: int, size: int, length: int) -> Batch:
    mask = torch.ones(size, length, dtype=torch.int64)
    mask[:, length * 7 // 8 :] = 0
    return Batch(torch.randint(vocabulary, (size, length)), mask)


def embed(model: BertModel, batch: Batch) -> torch.Tensor:
    # Given a mask of four dimensions, transformers does not read it on the host, which a graph could not repeat.
    seen = batch.mask.bool()[:, None, None, :].expand(-1, 1, batch.ids.shape[1], -1)
    states = model(input_ids=batch.ids, attention_mask=seen).last_hidden_state
    weights = batch.mask[..., None].to(states.dtype)
    return torch.nn.functional.normalize((states * weights).sum(1) / weights.sum(1), dim=-1)


def graphed(model: BertModel, batch: Batch) -> Callable[[], torch.Tensor]:
    """Returns a call that copies the batch in, replays, and clones the result."""
    static = Batch(batch.ids.clone(), batch.mask.clone())
    graph, result = capture(lambda: embed(model, static))

    def replay() -> torch.Tensor:
        static.ids.copy_(batch.ids)
        static.mask.copy_(batch.mask)
        graph.replay()
        return result.clone()

    return replay


def check(reprise: Benchmark, model: BertModel, batches: list[Batch]) -> bool:
    """Prints how far each result is from float32's, and returns whether all are near enough. It halves the model."""
    exact = [embed(model, batch) for batch in batches]
    model.half()
    rounded = [embed(model, batch) for batch in batches]

    print("| batch | passes | Reprise's distance from float32 | PyTorch's | values |")
    print("|---|---|---|---|---|")
    all_right = True
    for batch, want, peer in zip(batches, exact, rounded, strict=True):
        theirs = distance(peer, want)
        for pipeline in PIPELINES:
            got, _ = reprise.result(f"{batch.name}.{pipeline}")
            ours = distance(got, want)
            right = ours <= MOST_ERROR * theirs
            all_right = all_right and right
            print(f"| {batch.name} | {pipeline} | {ours:.1e} | {theirs:.1e} | {'right' if right else '**wrong**'} |")
    return all_right


def compare_times(reprise: Benchmark, model: BertModel, batches: list[Batch], rounds: int) -> None:
    print("\n| batch | passes | Reprise, µs | PyTorch's graph, µs | ratio |")
    print("|---|---|---|---|---|")
    for batch in batches:
        timers = [pytorch_timer(graphed(model, batch))]
        timers += [reprise.timer(f"{batch.name}.{pipeline}") for pipeline in PIPELINES]
        theirs, *times = take_turns(timers, rounds, TURN_MICROSECONDS)
        for pipeline, ours in zip(PIPELINES, times, strict=True):
            print(f"| {batch.name} | {pipeline} | {ours:.0f} | {theirs:.0f} | {verdict(ours / theirs, TARGET)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="the test binary of examples/encoder")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--check-only", action="store_true", help="compare the values, and time nothing")
    parser.add_argument("--small", action="store_true", help="use a model and batches that suit REPRISE_BACKEND=sim")
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("there must be a round")
    device = pytorch_device(args.check_only)
    logging.disable_progress_bar()
    torch.set_grad_enabled(False)

    model = seeded_model(args.small)
    sizes = [(1, 8), (3, 16)] if args.small else [(1, 32), (32, 128)]
    batches = [random_batch(model.config.vocab_size, size, length) for size, length in sizes]
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(Benchmark(args.binary, "BenchmarkEncoder", Path(folder))) as reprise,
    ):
        model.save_pretrained(Path(folder, "model"))
        for batch in batches:
            for pipeline in PIPELINES:
                reprise.prepare(f"{batch.name}.{pipeline}", [batch.ids, batch.mask])

        print(f"A sentence encoder in float16, beside {describe(device)}.\n")
        model.to(device)
        batches = [batch.to(device) for batch in batches]
        all_right = check(reprise, model, batches)
        if not args.check_only:
            compare_times(reprise, model, batches, args.rounds)
    if not all_right:
        sys.exit("Some of Reprise's embeddings are wrong.")


if __name__ == "__main__":
    main()
