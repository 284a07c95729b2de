"""A training step of `transformers`' Swin Transformer, on images that its windows do not divide, in three ways.

As it is; unchanged under `launch.enable()`; and with each block's pad, roll and partition as one call.
"""

import contextlib
import functools
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import SwinConfig, SwinForImageClassification
from transformers.models.swin.modeling_swin import SwinLayer

from tilemove import launch

DEVICE = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
IMAGES = (1, 3, 230, 250)


def block(self: Any, hidden: torch.Tensor, size: tuple[int, int], *args: Any, **kwargs: Any) -> tuple[Any, Any]:
    """In place of `SwinLayer.forward`."""
    self.set_shift_and_window_size(size)
    window, shift = self.window_size, int(self.shift_size)
    mask = self.get_attn_mask(*(n + -n % window for n in size), dtype=hidden.dtype, device=hidden.device)

    windows = launch.window_partition(self.layernorm_before(hidden).unflatten(1, size), window, shift)
    attended, weights = self.attention(windows.flatten(1, 2), mask)
    merged = launch.window_merge(self.dropout(attended).view_as(windows), size, window, shift)

    hidden = hidden + self.drop_path(merged.flatten(1, 2))
    return hidden + self.dropout(self.mlp(self.layernorm_after(hidden))), weights


class Traffic(TorchDispatchMode):
    """Counts the operators that only move data, each as one launch that reads and writes as much as it returns."""

    MOVERS = ("constant_pad_nd", "roll", "clone", "window_partition", "window_merge")
    launches = bytes_moved = 0

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **kwargs or {})
        if op._opname in self.MOVERS:
            passes = len(args[1]) if op._opname == "roll" else 1  # torch rolls one axis at a time
            self.launches += passes
            self.bytes_moved += 2 * passes * result.nbytes
        return result


@torch.backends.cudnn.flags(enabled=True, deterministic=True)
def main() -> None:
    torch.manual_seed(0)
    config = SwinConfig(depths=[2, 2, 2, 2], num_labels=10, drop_path_rate=0.0, attn_implementation="eager")
    model = SwinForImageClassification(config).to(DEVICE)
    images, labels = torch.randn(IMAGES, device=DEVICE), torch.tensor([3], device=DEVICE)

    def training_step(forward_mode: contextlib.AbstractContextManager[Any]) -> list[torch.Tensor]:
        with forward_mode:
            output = model(images, labels=labels)
        return [output.logits, *torch.autograd.grad(output.loss, list(model.parameters()))]

    want = training_step(before := Traffic())
    with launch.enable():
        enabled = training_step(contextlib.nullcontext())
    for layer in model.modules():
        if isinstance(layer, SwinLayer):
            layer.forward = functools.partial(block, layer)
    fused = training_step(after := Traffic())

    for name, traffic in (("before", before), ("after", after)):
        print(f"{name}: the forward copies take {traffic.launches} launches, {traffic.bytes_moved / 1e6:.1f} MB")
    print("identical output and gradients under enable():", all(map(torch.equal, enabled, want)))
    print("identical output and gradients with fused windows:", all(map(torch.equal, fused, want)))


if __name__ == "__main__":
    main()
