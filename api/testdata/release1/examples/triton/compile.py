"""Compiles a Triton kernel for this machine's GPU, into the folder that it is given."""

import shutil
import sys
from pathlib import Path

import triton
import triton.language as tl


@triton.jit
def square(out, x, N: tl.constexpr):
    """The product of an N×N matrix with itself."""
    tile = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
    matrix = tl.load(x + tile)
    tl.store(out + tile, tl.dot(matrix, matrix, input_precision="ieee"))


source = triton.compiler.ASTSource(square, {"out": "*fp32", "x": "*fp32", "N": "constexpr"}, {"N": 128})
folder = Path(sys.argv[1])
folder.mkdir(exist_ok=True)
for path in triton.compile(source, options={"num_warps": 16}).metadata_group.values():
    shutil.copy(path, folder)
