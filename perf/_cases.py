"""The benchmark cases. Their shapes are typical of the named models, not traces of them."""

import dataclasses
import math
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import bfloat16, complex64, float16, float32, int32, int64, uint8

from tilemove import launch

OPERATORS = ("roll", "slice_v3", "strided_slice", "feeds_repeat", "trttp", "tpttr", "advance_step")
SECTOR = 32
# Options that describe a case's inputs and are not passed to the launcher.
INPUT_OPTIONS = ("column_major", "counts", "longest", "drafts", "num_queries", "block_size")


@dataclass(frozen=True)
class Case:
    """A call of launcher `op` on a tensor of `shape`, or its gradient if `backward`.

    `feeds_repeat` draws its counts from the range `counts`, and one is `longest`. For `advance_step`, `shape` is
    the block table's, and `dtype` that of the table and the lengths.
    """

    op: str
    name: str
    shape: tuple[int, ...]
    dtype: torch.dtype
    options: dict[str, Any] = field(default_factory=dict)
    aligned: bool | None = None  # whether every run starts and ends on 16 bytes, in input and output
    backward: bool = False

    @property
    def keywords(self) -> dict[str, Any]:
        return {name: value for name, value in self.options.items() if name not in INPUT_OPTIONS}

    def inputs(self, device: torch.device, filled: bool = True) -> tuple[list[Any], dict[str, Any]]:
        """The launcher's arguments. Unless `filled`, the data is left unwritten and so takes up no memory."""
        generator = torch.Generator().manual_seed(0)
        if self.op == "advance_step":
            return self._decode_state(device, generator)
        data = torch.empty(self.shape, dtype=self.dtype, device=device)
        if filled:
            fill_randomly(data)
        args = [data.mT if self.options.get("column_major") else data]
        return [*args, self.counts().to(device)] if self.op == "feeds_repeat" else args, self.keywords

    def counts(self) -> torch.Tensor:
        low, high = self.options.get("counts", (0, 8))
        counts = torch.randint(low, high + 1, self.shape[:1], generator=torch.Generator().manual_seed(0))
        if "longest" in self.options:
            counts[len(counts) // 3] = self.options["longest"]
        return counts

    def _decode_state(self, device: torch.device, generator: torch.Generator) -> tuple[list[Any], dict[str, Any]]:
        (requests, width), drafts = self.shape, self.options.get("drafts", 0)
        queries, block_size = self.options.get("num_queries", requests), self.options.get("block_size", 16)

        def draw(high: int, *shape: int, dtype: torch.dtype = int64) -> torch.Tensor:
            return torch.randint(high, shape, generator=generator).to(device, dtype)

        entries, reach = requests * (drafts + 1), max(width * block_size // 2, 1)
        sampled, keywords = draw(32000, queries, drafts + 1), self.keywords
        if drafts:
            keywords |= {"spec_token": draw(32000, requests, drafts), "accepted_num": draw(drafts + 1, requests)}
            sampled[torch.arange(drafts + 1, device=device) > keywords["accepted_num"][:, None]] = -1
        return [
            draw(32000, entries), sampled, draw(reach, entries), draw(reach, entries, dtype=self.dtype),
            draw(reach, entries), draw(1 << 20, requests, width, dtype=self.dtype), requests, queries, block_size,
        ], keywords

    def shrunk(self, most_bytes: int) -> "Case":
        """The same case with a shorter first axis, or a smaller matrix, so that it writes about `most_bytes`."""
        scale = most_bytes / max(self.output_bytes(), 1)
        if scale >= 1 or self.op == "advance_step":
            return self
        if self.op == "trttp" and len(self.shape) == 2:
            side = int(self.shape[0] * math.sqrt(scale)) // 16 * 16 + self.shape[0] % 16
            return dataclasses.replace(self, shape=(side, side))
        first = math.ceil(self.shape[0] * scale)
        scale, options = first / self.shape[0], dict(self.options)
        if "longest" in options:
            options["longest"] = int(options["longest"] * scale)
        smaller = dataclasses.replace(self, shape=(first, *self.shape[1:]), options=options)
        if options.get("output_size"):
            options["output_size"] = max(int(options["output_size"] * scale), int(smaller.counts().sum()))
        return smaller

    def validate(self) -> None:
        """Have the launcher refuse bad arguments before any work starts."""
        if self.op == "advance_step" and len(self.shape) != 2:
            raise ValueError(f"advance_step's shape is that of its block table, requests,width; got {self.shape}")
        if self.options.get("output_size") is not None and (total := self.counts().sum()) > self.options["output_size"]:
            raise ValueError(f"the counts sum to {total}, which is more than output_size; lower counts=(low, high)")
        self._result_on_meta()

    def _result_on_meta(self) -> Any:
        args, keywords = self.inputs(torch.device("meta"), filled=False)
        if self.op == "feeds_repeat" and keywords.get("output_size") is None:
            keywords["output_size"] = int(self.counts().sum())
        return getattr(launch, self.op)(*args, **keywords)

    def output_bytes(self) -> int:
        """What the forward call writes."""
        if self.op == "advance_step":
            return self.shape[0] * (self.options.get("drafts", 0) + 1) * (24 + self.dtype.itemsize)
        return self._result_on_meta().numel() * self.dtype.itemsize

    def traffic(self) -> int:
        """Each needed input byte once, plus the output. A stepped read counts the sectors that it touches."""
        item, output = self.dtype.itemsize, self.output_bytes()
        whole = math.prod(self.shape) * item
        if self.op == "feeds_repeat":
            counts = self.counts()
            row = whole // max(len(counts), 1)
            needed = min(int(counts.sum()) * row, output) + whole if self.backward else int((counts > 0).sum()) * row
            return needed + 8 * len(counts) + (0 if self.backward else output)
        if self.op == "tpttr":
            return whole + (whole if self.backward and not self.options.get("symmetric") else output)
        if self.backward:
            return output + whole
        if self.op == "strided_slice":
            return output + output * min(abs(self._last_step()) * item, max(SECTOR, item)) // item
        return 2 * output

    def _last_step(self) -> int:
        axes = self.options.get("axes") or range(len(self.options["starts"]))
        steps = zip(axes, self.options.get("steps") or (), strict=False)
        return next((step for axis, step in steps if axis % len(self.shape) == len(self.shape) - 1), 1)


def fill_randomly(tensor: torch.Tensor) -> torch.Tensor:
    """Small whole numbers, whose sums are exact in float32 in any order."""
    if tensor.is_complex():
        fill_randomly(torch.view_as_real(tensor))
    elif tensor.dtype in (float16, bfloat16, float32, torch.float64):
        tensor.random_(-100, 100)
    else:
        tensor.view(-1).view(uint8).random_(0, 2 if tensor.dtype == torch.bool else 100)
    return tensor


def _case(
    op: str, name: str, shape: tuple[int, ...], dtype: torch.dtype, aligned: bool = False, **options: Any
) -> Case:
    return Case(op, name, shape, dtype, options, aligned)


_DLRM: dict[str, Any] = {"uplo": "L", "order": "row", "diagonal": False}

FORWARD = [
    _case("roll", "Swin-T, small", (1, 14, 14, 384), float16, True, shifts=(-3, -3), dims=(1, 2)),
    _case("roll", "Swin-T", (64, 56, 56, 96), float16, True, shifts=(-3, -3), dims=(1, 2)),
    _case("roll", "Swin-L 384, large", (128, 96, 96, 192), bfloat16, True, shifts=(-6, -6), dims=(1, 2)),
    _case("roll", "Video Swin", (8, 16, 56, 56, 96), float16, True, shifts=(-4, -3, -3), dims=(1, 2, 3)),
    _case("roll", "MRI fftshift", (4, 15, 640, 368), complex64, True, shifts=(320, 184), dims=(2, 3)),
    _case("roll", "audio shift, odd", (256, 160001), float32, shifts=1237, dims=1),
    _case("slice_v3", "Llama-3-8B K, small", (8, 6144), bfloat16, True, begin=(0, 4096), size=(-1, 1024)),
    _case("slice_v3", "Llama-3-8B Q, large", (32768, 6144), bfloat16, True, begin=(0, 0), size=(-1, 4096)),
    _case("slice_v3", "DeepSeek-V3 RoPE", (4096, 128, 192), bfloat16, True, begin=(0, 0, 128), size=(-1, -1, 64)),
    _case("slice_v3", "GPT-2 logits, large, odd", (4096, 50304), float16, begin=(0, 0), size=(-1, 50257)),
    _case("slice_v3", "ImageNet crop, odd", (256, 3, 256, 256), uint8, begin=(0, 0, 13, 19), size=(-1, -1, 224, 224)),
    _case("strided_slice", "GPT-J RoPE", (8192, 16, 256), float16, starts=[1], ends=[64], axes=[2], steps=[2]),
    _case("strided_slice", "image mirror", (256, 3, 224, 224), float16, starts=[-1], ends=[-225], axes=[3], steps=[-1]),
    _case("feeds_repeat", "ranking, small", (8, 256), float16, True, counts=(20, 60), output_size=512),
    _case("feeds_repeat", "ranking, large", (4096, 512), bfloat16, True, counts=(1, 127), output_size=294912),
    _case("feeds_repeat", "ranking, skewed", (1024, 256), float32, True, counts=(8, 8), longest=50000,
          output_size=65536),
    _case("feeds_repeat", "FastSpeech 2", (4096, 256), float32, True, counts=(0, 12), output_size=28672),
    _case("feeds_repeat", "DLRM features, odd", (16384, 13), float32, counts=(1, 15), output_size=139264),
    _case("feeds_repeat", "graph edges", (1000000,), int64, counts=(0, 20)),
    _case("trttp", "DLRM, small", (16, 27, 27), float16, **_DLRM),
    _case("trttp", "DLRM, odd", (65536, 27, 27), float16, **_DLRM),
    _case("trttp", "K-FAC ResNet-50, odd", (4609, 4609), float32, uplo="U", order="row"),
    _case("trttp", "Shampoo, large", (128, 1024, 1024), float32, uplo="U"),
    _case("trttp", "LAPACK, large", (16384, 16384), float32, uplo="L", column_major=True),
    _case("tpttr", "DLRM backward, odd", (65536, 351), float16, **_DLRM),
    _case("tpttr", "Shampoo, large", (128, 524800), float32, uplo="U", symmetric=True),
    _case("advance_step", "one chat, small", (1, 512), int32),
    _case("advance_step", "padded decode batch", (256, 512), int32, num_queries=217),
    _case("advance_step", "long context, odd", (1003, 8191), int32),
    _case("advance_step", "CANN port", (48, 64), int64, num_queries=32, block_size=128, cann_cores=40),
    _case("advance_step", "DeepSeek MTP", (128, 256), int64, drafts=1, block_size=128),
    _case("advance_step", "EAGLE", (512, 512), int64, drafts=4),
]

# One gradient for each way in which the kernels compute one.
_DIFFERENTIATED = {
    "roll": ["Swin-T"],
    "slice_v3": ["Llama-3-8B Q, large", "GPT-2 logits, large, odd"],
    "strided_slice": ["GPT-J RoPE"],
    "feeds_repeat": ["ranking, large", "ranking, skewed", "FastSpeech 2", "DLRM features, odd"],
    "trttp": ["Shampoo, large"],
    "tpttr": ["Shampoo, large"],
}
BACKWARD = [
    dataclasses.replace(case, name=f"{case.name}, gradient", backward=True)
    for case in FORWARD if case.name in _DIFFERENTIATED.get(case.op, ())
]
