"""The models that onnx_check.py and models.py export: stock architectures, with seeded weights.

Each has a small form too, with the same operators, for a machine that has no GPU.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
import torchvision

# transformers loads a model's code when its name is imported. Doing so here does it once, for all the exports.
from transformers import (
    BertConfig,
    BertModel,
    GPT2Config,
    GPT2Model,
    SpeechT5HifiGan,
    SpeechT5HifiGanConfig,
    T5Config,
    T5EncoderModel,
    Wav2Vec2Config,
    Wav2Vec2Model,
    WhisperConfig,
)
from transformers.models.whisper.modeling_whisper import WhisperEncoder

VOCABULARY = 30_000  # every text model here has at least this many tokens


@dataclass(frozen=True)
class Case:
    build: Callable[[bool], torch.nn.Module]  # its argument asks for the small form
    shape: Sequence[int]  # of each input
    small_shape: Sequence[int]
    dynamic: dict[int, str] = field(default_factory=dict)  # names the dimensions that the file leaves open
    text: bool = False

    def model(self, small: bool) -> torch.nn.Module:
        """Returns the same weights in every process."""
        torch.manual_seed(0)
        model = self.build(small).eval().requires_grad_(False)
        for weight in model.parameters():
            if weight.dim() == 1:  # biases of 0 and gains of 1 would hide a mistake in applying them
                weight.add_(0.05 * torch.randn_like(weight))
        return model

    def inputs(self, small: bool, seed: int = 0, longer_by: int = 0) -> dict[str, torch.Tensor]:
        """Returns them by name. longer_by is added to each dynamic dimension."""
        lengths = self.small_shape if small else self.shape
        shape = [length + longer_by * (axis in self.dynamic) for axis, length in enumerate(lengths)]
        generator = torch.Generator().manual_seed(seed)
        if not self.text:
            return {"x": torch.randn(shape, generator=generator)}
        mask = torch.ones(shape, dtype=torch.int64)
        mask[::2, shape[1] * 7 // 8 :] = 0
        return {"ids": torch.randint(VOCABULARY, shape, generator=generator), "mask": mask}


class Wrapper(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model


class FirstOutput(Wrapper):
    """Takes the first of a model's named outputs."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return next(iter(self.model(x).values()))


class TokenStates(Wrapper):
    """Gives a text model's last state for each token."""

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return self.model(input_ids=ids, attention_mask=mask).last_hidden_state


class SentenceEmbedding(Wrapper):
    """Gives the mean of those states over the tokens that are not padding, as a unit vector."""

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        seen = mask.bool()[:, None, None, :].expand(-1, 1, ids.shape[1], -1)
        states = self.model(input_ids=ids, attention_mask=seen).last_hidden_state
        weights = mask[..., None].to(states.dtype)
        return torch.nn.functional.normalize((states * weights).sum(1) / weights.sum(1), dim=-1)


def calibrated(model: torch.nn.Module) -> torch.nn.Module:
    """Fits an image model's batch norms to random images. Without that, its values vanish or explode with depth."""
    model.eval()
    for norm in model.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            norm.train()
            norm.momentum = 1.0
            # With biases of 0, half of each ReLU is off, and the layers magnify rounding errors a great deal.
            torch.nn.init.constant_(norm.bias, 1.0)
    with torch.no_grad():
        model(torch.randn(8, 3, 64, 64))
    return model


def minilm(small: bool) -> torch.nn.Module:
    width, layers = (48, 1) if small else (384, 6)
    config = BertConfig(
        hidden_size=width, num_hidden_layers=layers, num_attention_heads=12, intermediate_size=4 * width
    )
    return SentenceEmbedding(BertModel(config, add_pooling_layer=False))


def vocoder(small: bool) -> torch.nn.Module:
    smaller = {"upsample_initial_channel": 32, "resblock_kernel_sizes": [3], "resblock_dilation_sizes": [[1, 3]]}
    model = SpeechT5HifiGan(SpeechT5HifiGanConfig(**(smaller if small else {})))
    for layer in model.modules():
        if isinstance(layer, torch.nn.Conv1d | torch.nn.ConvTranspose1d):
            torch.nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")  # its own weights give silence
    return model


def whisper(small: bool) -> torch.nn.Module:
    smaller = {"d_model": 48, "encoder_layers": 1, "encoder_ffn_dim": 96, "max_source_positions": 20}
    return FirstOutput(WhisperEncoder(WhisperConfig(**(smaller if small else {}))))


def resnet(small: bool) -> torch.nn.Module:
    blocks = [1, 1, 1, 1] if small else [3, 4, 6, 3]
    return calibrated(torchvision.models.ResNet(torchvision.models.resnet.Bottleneck, blocks))


def distilgpt2(small: bool) -> torch.nn.Module:
    width, layers = (48, 1) if small else (768, 6)
    return TokenStates(GPT2Model(GPT2Config(n_embd=width, n_layer=layers, use_cache=False)))


def t5_encoder(small: bool) -> torch.nn.Module:
    smaller = {"d_model": 48, "d_kv": 8, "d_ff": 96, "num_layers": 2}
    return TokenStates(T5EncoderModel(T5Config(**(smaller if small else {}))))


def swin(small: bool) -> torch.nn.Module:
    """Leaves out the classifier, whose pooling the dynamo exporter writes as a Loop."""
    if small:
        return torchvision.models.SwinTransformer([4, 4], 24, [2, 1], num_heads=[3, 6], window_size=[7, 7]).features
    return torchvision.models.swin_t().features


def wav2vec2(small: bool) -> torch.nn.Module:
    smaller = {"hidden_size": 48, "num_hidden_layers": 1, "intermediate_size": 96, "conv_dim": [16] * 7}
    return FirstOutput(Wav2Vec2Model(Wav2Vec2Config(**(smaller if small else {}))))


def deeplab(small: bool) -> torch.nn.Module:
    """Has only one form, since its depth is fixed."""
    return FirstOutput(calibrated(torchvision.models.segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None)))


BATCH, BATCH_AND_LENGTH = {0: "batch"}, {0: "batch", 1: "length"}

# The slowest to export come first.
CASES = {
    "swin-t-backbone": Case(swin, (2, 3, 224, 224), (2, 3, 40, 40)),  # a dynamic batch is far slower to export
    "wav2vec2-base": Case(wav2vec2, (2, 16000), (2, 2000), BATCH_AND_LENGTH),
    "deeplabv3-mobilenet": Case(deeplab, (2, 3, 256, 256), (1, 3, 48, 48), BATCH),
    "distilgpt2": Case(distilgpt2, (2, 64), (2, 8), BATCH_AND_LENGTH, text=True),
    "t5-small-encoder": Case(t5_encoder, (2, 100), (2, 24), BATCH_AND_LENGTH, text=True),
    "vocoder-8": Case(vocoder, (1, 8, 80), (1, 4, 80), {1: "length"}),
    "minilm-32x128": Case(minilm, (32, 128), (3, 16), BATCH_AND_LENGTH, text=True),
    "resnet50-1": Case(resnet, (1, 3, 224, 224), (1, 3, 40, 40), BATCH),
    "minilm-1x32": Case(minilm, (1, 32), (1, 8), text=True),
    "whisper-tiny": Case(whisper, (1, 80, 3000), (1, 80, 40), BATCH),
}
