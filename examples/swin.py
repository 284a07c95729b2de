"""A Swin Transformer from `transformers` whose shifted windows use `launch.roll`: same output, same gradients."""

import contextlib
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from transformers import SwinConfig, SwinForImageClassification

from tilemove import launch

DEVICE = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


class TilemoveRoll(TorchFunctionMode):
    """Sends `torch.roll` to tilemove. In a model of your own, just call `launch.roll`."""

    calls = 0

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.roll:
            self.calls += 1
            func = launch.roll
        return func(*args, **(kwargs or {}))


@torch.backends.cudnn.flags(enabled=True, deterministic=True)
def main() -> None:
    torch.manual_seed(0)
    config = SwinConfig(depths=[2, 2, 2, 2], num_labels=10, drop_path_rate=0.0, attn_implementation="eager")
    model = SwinForImageClassification(config).to(DEVICE)
    images, labels = torch.randn(2, 3, 224, 224, device=DEVICE), torch.tensor([3, 7], device=DEVICE)

    def training_step(rolls: contextlib.AbstractContextManager[Any]) -> list[torch.Tensor]:
        with rolls:
            output = model(images, labels=labels)
        return [output.logits, *torch.autograd.grad(output.loss, list(model.parameters()))]

    rolls = TilemoveRoll()
    (logits, *gradients), (want_logits, *want_gradients) = training_step(rolls), training_step(contextlib.nullcontext())
    print(f"{rolls.calls} rolls ran in tilemove")
    print("identical output:", torch.equal(logits, want_logits))
    print("identical gradients:", all(map(torch.equal, gradients, want_gradients)))


if __name__ == "__main__":
    main()
