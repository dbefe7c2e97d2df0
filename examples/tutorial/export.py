"""Writes model.onnx, the tutorial's model: the sum and the mean of each row of four numbers."""

from pathlib import Path

import torch

model = torch.nn.Linear(4, 2, bias=False)
model.weight.data = torch.tensor([[1.0] * 4, [0.25] * 4])
torch.onnx.export(
    model,
    (torch.ones(1, 4),),
    Path(__file__).with_name("model.onnx"),
    input_names=["x"],
    output_names=["y"],
    dynamic_axes={"x": {0: "batch"}, "y": {0: "batch"}},
    dynamo=False,  # the newer exporter would store local file paths in the model
)
