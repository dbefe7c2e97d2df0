"""One bf16 decode step of examples/llama beside PyTorch's, on the same seeded weights.

It checks both programs' logits against transformers, and says where the gain comes from.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
import torch.nn.functional as F
from transformers import LlamaConfig, LlamaForCausalLM
from transformers.utils import logging

from compare import verdict
from torch_peer import GraphPath, Step, Tensors

POSITION, CONTEXT = 128, 256


@dataclass(frozen=True)
class Shape:
    name: str
    width: int
    layers: int
    heads: int
    kv_heads: int
    ffn: int
    vocabulary: int
    target: float

    def model(self) -> LlamaForCausalLM:
        config = LlamaConfig(
            hidden_size=self.width, num_hidden_layers=self.layers, num_attention_heads=self.heads,
            num_key_value_heads=self.kv_heads, intermediate_size=self.ffn, vocab_size=self.vocabulary,
            max_position_embeddings=CONTEXT, tie_word_embeddings=True,
        )  # fmt: skip
        torch.manual_seed(0)
        with torch.device("cuda"):
            model = LlamaForCausalLM(config).eval()
        for weight in model.parameters():
            if weight.dim() == 1:  # gains of exactly 1 would hide a mistake in applying them
                weight.data += 0.1 * torch.randn_like(weight)
            weight.data = weight.data.bfloat16()
        return model


SHAPES = [Shape("llama-135m", 576, 30, 9, 3, 1536, 49152, 3), Shape("llama-1b", 2048, 16, 32, 8, 8192, 128256, 1.5)]


class Peer:
    """The step in stock operators, with fused QKV and gate/up matrices and a static cache."""

    def __init__(self, model: LlamaForCausalLM) -> None:
        self.body, self.config = model.model, model.config
        self.head_width = self.config.hidden_size // self.config.num_attention_heads
        attention, mlp = [layer.self_attn for layer in self.body.layers], [layer.mlp for layer in self.body.layers]
        self.qkv = [torch.cat([a.q_proj.weight, a.k_proj.weight, a.v_proj.weight]) for a in attention]
        self.gate_up = [torch.cat([m.gate_proj.weight, m.up_proj.weight]) for m in mlp]
        size = (len(attention), 2, 1, self.config.num_key_value_heads, CONTEXT, self.head_width)
        self.cache = torch.zeros(size, device="cuda", dtype=torch.bfloat16)
        self.positions = torch.arange(CONTEXT, device="cuda")
        self.cos, self.sin = (table[0] for table in self.body.rotary_emb(self.cache, self.positions[None]))

    def norm(self, x: torch.Tensor, gain: torch.Tensor) -> torch.Tensor:
        return F.rms_norm(x, gain.shape, gain, self.config.rms_norm_eps)

    def logits(self, token: torch.Tensor, position: torch.Tensor) -> torch.Tensor:
        half, counts = self.head_width // 2, [self.config.num_attention_heads] + 2 * [self.config.num_key_value_heads]
        cos, sin, seen = self.cos[position], self.sin[position], (self.positions <= position)[None, None, None]

        def rotate(heads: torch.Tensor) -> torch.Tensor:
            return heads * cos + torch.cat([-heads[..., half:], heads[..., :half]], -1) * sin

        x = self.body.embed_tokens.weight[token]
        for layer, qkv, gate_up, (keys, values) in zip(self.body.layers, self.qkv, self.gate_up, self.cache):
            q, k, v = F.linear(self.norm(x, layer.input_layernorm.weight), qkv).view(1, -1, 1, self.head_width).split(counts, 1)
            keys.index_copy_(2, position, rotate(k))
            values.index_copy_(2, position, v)
            mixed = F.scaled_dot_product_attention(rotate(q), keys, values, seen, enable_gqa=True)
            x = x + layer.self_attn.o_proj(mixed.reshape(1, -1))
            gate, up = F.linear(self.norm(x, layer.post_attention_layernorm.weight), gate_up).chunk(2, -1)
            x = x + layer.mlp.down_proj(F.silu(gate) * up)
        return F.linear(self.norm(x, self.body.norm.weight), self.body.embed_tokens.weight)

    def step(self, inputs: Tensors) -> Tensors:
        return [self.logits(*inputs).argmax(-1)]


def steady(call: Callable[[int], object], length: int) -> float:
    bursts: list[float] = []
    for _ in range(7):
        start = time.perf_counter()
        for i in range(length):
            call(i)
        torch.cuda.synchronize()
        bursts.append((time.perf_counter() - start) / length)
    return statistics.median(bursts) * 1e6


def copy_bandwidth() -> float:
    """Bytes read and written in a microsecond, by a large copy."""
    source, destination = torch.empty(2, 1 << 30, device="cuda", dtype=torch.uint8)
    return 2 * source.numel() / steady(lambda _: destination.copy_(source), 10)


def run_peer(model: LlamaForCausalLM, tokens: torch.Tensor) -> tuple[dict[str, float], torch.Tensor]:
    peer = Peer(model)
    fill = GraphPath(lambda inputs: [peer.logits(*inputs)], [tokens[:1], peer.positions[:1]])
    logits = [fill([tokens[i : i + 1], peer.positions[i : i + 1]]) for i in range(len(tokens))][-1][0][0].float()
    sets = [[tokens[-1:].clone(), torch.tensor([POSITION], device="cuda")] for _ in range(3)]

    def timed(step: Step, length: int) -> float:
        return steady(lambda i: step(sets[i % 3]), length)

    return {"PyTorch eager": timed(peer.step, 3), "PyTorch graph": timed(GraphPath(peer.step, sets[0]), 30)}, logits


def run_reprise(binary: str, model: LlamaForCausalLM, tokens: torch.Tensor) -> tuple[dict[str, float], torch.Tensor]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model.save_pretrained(folder)
        (folder / "tokens.json").write_text(json.dumps(tokens.tolist()))
        command = [binary, "-test.run=^$", "-test.bench=Decode", "-test.benchtime=1x"]
        done = subprocess.run(command, env=os.environ | {"LLAMA_BENCH_MODEL": name}, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stdout + done.stderr)
        times = {m["mode"]: m["steady_us"] for m in json.loads((folder / "times.json").read_text())}
        return times, torch.frombuffer(bytearray((folder / "logits.f32").read_bytes()), dtype=torch.float32).cuda()


def check(model: LlamaForCausalLM, tokens: torch.Tensor, ours: torch.Tensor, peers: torch.Tensor) -> None:
    """Rounding to bf16 moves transformers' own logits, so that distance is the yardstick."""
    bf16 = model(tokens[None]).logits[0, -1].float()
    exact = model.float()(tokens[None]).logits[0, -1]

    def apart(a: torch.Tensor, b: torch.Tensor) -> float:
        return float((a - b).abs().max())

    rounding = apart(bf16, exact)
    print(
        f"Logits reach {float(exact.abs().max()):.2f}. Reprise's are within {apart(ours, bf16):.2g} of transformers in bf16 and"
        f" {apart(ours, exact):.2g} of it in float32; those two are {rounding:.2g} apart."
    )
    if not (apart(ours, bf16) <= 1.1 * rounding and apart(ours, exact) <= 0.1 * rounding and apart(peers, exact) <= 3 * rounding):
        sys.exit(f"The logits disagree. The peer's are {apart(peers, exact):.2g} from float32.")


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="the test binary of examples/llama")
    binary = parser.parse_args().binary
    logging.disable_progress_bar()
    bandwidth = copy_bandwidth()
    print(f"{torch.cuda.get_device_name()} copies at {bandwidth / 1e6:.2f} TB/s; PyTorch {torch.__version__}")
    for shape in SHAPES:
        model = shape.model()
        size, tokens = sum(w.numel() * w.element_size() for w in model.parameters()), torch.randint(shape.vocabulary, (POSITION + 1,)).cuda()
        (theirs, peer_logits), (ours, logits) = run_peer(model, tokens), run_reprise(binary, model, tokens)
        graph, final = theirs["PyTorch graph"], list(ours.values())[-1]
        print(f"\n{shape.name}, {size / 1e9:.2f} GB; steady µs: " + ", ".join(f"{mode} {us:.0f}" for mode, us in (theirs | ours).items()))
        print(f"Against PyTorch's graph: {verdict(graph / final, shape.target)}, at {size / final / bandwidth:.0%} of the copy's bandwidth.")
        gains = [f"{mode} {before / after:.2f}×" for before, (mode, after) in zip(ours.values(), list(ours.items())[1:])]
        print(f"Kernels, graph against graph, {graph / ours['replay']:.2f}×; " + ", ".join(gains))
        check(model, tokens, logits, peer_logits)


if __name__ == "__main__":
    main()
