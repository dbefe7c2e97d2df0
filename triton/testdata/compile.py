"""Compiles the kernels of gpu_test.go into a folder: compile.py FOLDER [COMPUTE_CAPABILITY].

With no compute capability, such as 90, they are for this machine's GPU.
"""

import shutil
import sys
from pathlib import Path

import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, compile
from triton.runtime.jit import JITFunction, jit


@jit  # type: ignore[untyped-decorator]
def softmax(out: tl.tensor, x: tl.tensor, columns: tl.tensor, BLOCK: tl.constexpr) -> None:
    """One row for each program."""
    column = tl.arange(0, BLOCK)
    at = tl.program_id(0) * columns + column
    row = tl.load(x + at, mask=column < columns, other=-float("inf"))
    powers = tl.exp(row - tl.max(row, axis=0))
    tl.store(out + at, powers / tl.sum(powers, axis=0), mask=column < columns)


@jit  # type: ignore[untyped-decorator]
def tiles(out: tl.tensor, x: tl.tensor, rows: tl.tensor, columns: tl.tensor, TILE: tl.constexpr) -> None:
    """2x + 1, through tensor descriptors that each program builds in scratch memory."""
    source = tl.make_tensor_descriptor(x, [rows, columns], [columns, 1], [TILE, TILE])
    target = tl.make_tensor_descriptor(out, [rows, columns], [columns, 1], [TILE, TILE])
    row = tl.program_id(0) * TILE
    column = tl.program_id(1) * TILE
    target.store([row, column], 2 * source.load([row, column]) + 1)


@jit  # type: ignore[untyped-decorator]
def clustered(out: tl.tensor, x: tl.tensor, BLOCK: tl.constexpr) -> None:
    """x plus its program's index. The blocks of a cluster share one program's elements."""
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at) + tl.program_id(0))


@jit  # type: ignore[untyped-decorator]
def cooperative(out: tl.tensor, doubled: tl.tensor, arrived: tl.tensor, x: tl.tensor) -> None:
    """2x in reverse, an element for each program, with a barrier across the grid. arrived starts at 0."""
    i = tl.program_id(0)
    count = tl.num_programs(0)
    tl.store(doubled + i, 2 * tl.load(x + i))
    tl.debug_barrier()
    seen = tl.atomic_add(arrived, 1) + 1
    while seen < count:
        seen = tl.atomic_add(arrived, 0)
    tl.store(out + i, tl.load(doubled + count - 1 - i, volatile=True))


def build(function: JITFunction, types: list[str], constants: dict[str, int], **options: int) -> None:
    """Compiles a kernel as Triton's JIT does when every pointer and integer is a multiple of 16."""
    signature = dict(zip(function.arg_names, types + ["constexpr"] * len(constants), strict=True))
    multiples = {(i,): [["tt.divisibility", 16]] for i in range(len(types))}
    source = ASTSource(function, signature, constants, multiples)
    target = GPUTarget("cuda", int(sys.argv[2]), 32) if len(sys.argv) > 2 else None
    for path in compile(source, target=target, options=options).metadata_group.values():
        shutil.copy(path, sys.argv[1])


Path(sys.argv[1]).mkdir(exist_ok=True)
build(softmax, ["*fp32", "*fp32", "i32"], {"BLOCK": 1024})
build(cooperative, ["*fp32", "*fp32", "*i32", "*fp32"], {}, launch_cooperative_grid=True)
build(tiles, ["*fp32", "*fp32", "i32", "i32"], {"TILE": 32})
build(clustered, ["*fp32", "*fp32"], {"BLOCK": 1024}, num_ctas=2)
