"""The operations that ops.py compares. ops_test.go has Reprise's side of each, under the same name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Row:
    name: str
    description: str
    operation: Callable[..., torch.Tensor]
    # The operands are normal random values of these shapes.
    shapes: Sequence[Shape]
    dtype: torch.dtype = torch.float32
    # This makes one more operand, from the first.
    extra: Callable[[torch.Tensor], torch.Tensor] | None = None
    # An exact result must be float64's, rounded to its type.
    exact: bool = False

    def operands(self, longest: int) -> list[torch.Tensor]:
        """Returns seeded operands, with no dimension over longest."""
        torch.manual_seed(0)
        operands = [torch.randn([min(n, longest) for n in shape]).to(self.dtype) for shape in self.shapes]
        if self.extra:
            operands.append(self.extra(operands[0]))
        return operands


def row_numbers(table: torch.Tensor) -> torch.Tensor:
    return torch.randint(len(table), (min(len(table), 4096),))


def padding_mask(queries: torch.Tensor) -> torch.Tensor:
    """Each sentence fills from a half to all of the length."""
    batch, _, length, _ = queries.shape
    return torch.arange(length) < torch.randint(length // 2, length + 1, (batch, 1, 1, 1))


# The targets apply to these.
BASIC = [
    Row("matmul-batched", "384 products of 128×32×128", torch.matmul, [(384, 128, 32), (384, 32, 128)]),
    Row("sum-all", "4 Mi elements", torch.sum, [(4 << 20,)]),
    Row("softmax-scores", "32×12×128×128", lambda x: x.softmax(-1), [(32, 12, 128, 128)]),
    Row("softmax-vocabulary", "1×30,522", lambda x: x.softmax(-1), [(1, 30522)]),
    Row("sum-middle", "32×128×384", lambda x: x.sum(1), [(32, 128, 384)]),
    Row("matmul-vector", "32×896×1", torch.matmul, [(32, 896), (896, 1)]),
    Row(
        "layer-norm",
        "4,096×384, with a weight and a bias",
        lambda x, weight, bias: F.layer_norm(x, weight.shape, weight, bias),
        [(4096, 384), (384,), (384,)],
    ),
    Row("cast", "4,096×1,536 to f16", lambda x: x.half(), [(4096, 1536)], exact=True),
    Row("bias-add", "4,096×1,536, f16", torch.add, [(4096, 1536), (1536,)], torch.float16, exact=True),
    Row(
        "split-heads",
        "32×128×12×32 to 32×12×128×32",
        lambda x: x.transpose(1, 2).contiguous(),
        [(32, 128, 12, 32)],
        exact=True,
    ),
    Row(
        "gather",
        "4,096 rows of 30,522×384",
        lambda table, rows: F.embedding(rows, table),
        [(30522, 384)],
        extra=row_numbers,
        exact=True,
    ),
]

# These have no target.
FURTHER = [
    Row(
        "conv-3x3",
        "8×128×28×28 to 128 channels, f16",
        lambda x, weight: F.conv2d(x, weight, padding=1),
        [(8, 128, 28, 28), (128, 128, 3, 3)],
        torch.float16,
    ),
    Row("conv-1x1", "8×256×56×56 to 64 channels, f16", F.conv2d, [(8, 256, 56, 56), (64, 256, 1, 1)], torch.float16),
    Row(
        "conv-dilated",
        "1×128×8,192, window 7, dilation 3, bias, f16",
        lambda x, weight, bias: F.conv1d(x, weight, bias, padding=9, dilation=3),
        [(1, 128, 8192), (128, 128, 7), (128,)],
        torch.float16,
    ),
    Row(
        "conv-transposed",
        "1×512×128 to 256 channels, window 16, stride 8, bias, f16",
        lambda x, weight, bias: F.conv_transpose1d(x, weight, bias, stride=8, padding=4),
        [(1, 512, 128), (512, 256, 16), (256,)],
        torch.float16,
    ),
    Row(
        "conv-depthwise",
        "8×144×56×56, 3×3, f16",
        lambda x, weight: F.conv2d(x, weight, padding=1, groups=x.shape[1]),
        [(8, 144, 56, 56), (144, 1, 3, 3)],
        torch.float16,
    ),
    Row(
        "conv-3x3-f32",
        "8×128×28×28 to 128 channels, no TF32",
        lambda x, weight: F.conv2d(x, weight, padding=1),
        [(8, 128, 28, 28), (128, 128, 3, 3)],
    ),
    Row(
        "attention-padded",
        "32×12×128×32 with a mask, f16",
        F.scaled_dot_product_attention,
        3 * [(32, 12, 128, 32)],
        torch.float16,
        extra=padding_mask,
    ),
    Row("attention-long", "1×6×1,500×64, f16", F.scaled_dot_product_attention, 3 * [(1, 6, 1500, 64)], torch.float16),
    Row(
        "attention-causal",
        "1×32×512×128 in 8 groups, f16",
        lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True),
        [(1, 32, 512, 128), (1, 8, 512, 128), (1, 8, 512, 128)],
        torch.float16,
    ),
]
