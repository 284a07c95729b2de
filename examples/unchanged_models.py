"""A training step of `transformers`' Llama, ViT and Swin, unchanged, under `launch.enable("all")`.

With no accelerator, set TRITON_INTERPRET=1: otherwise CPU tensors stay with torch.
"""

from collections.abc import Callable
from typing import Any

import torch
import transformers

from tilemove import launch

DEVICE = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
BATCH = 2 if DEVICE.type == "cpu" else 256  # on a device, torch keeps the copies under 1 MiB
LAYERS = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}
Inputs = dict[str, torch.Tensor]


def llama(batch: int) -> tuple[Any, Inputs]:
    config = transformers.LlamaConfig(
        vocab_size=128, num_key_value_heads=2, use_cache=False, attn_implementation="eager", **LAYERS
    )
    tokens = torch.randint(128, (batch, 48))
    return transformers.LlamaForCausalLM(config), {"input_ids": tokens, "labels": tokens}


def vit(batch: int) -> tuple[Any, Inputs]:
    config = transformers.ViTConfig(image_size=48, patch_size=8, num_labels=10, attn_implementation="eager", **LAYERS)
    return transformers.ViTForImageClassification(config), _images(batch, 48, 48)


def swin(batch: int) -> tuple[Any, Inputs]:
    config = transformers.SwinConfig(
        embed_dim=24, depths=[2, 2], num_heads=[2, 4], window_size=4, num_labels=10, drop_path_rate=0.0,
        attn_implementation="eager",
    )
    return transformers.SwinForImageClassification(config), _images(batch, 44, 52)  # its windows do not divide these


def _images(batch: int, height: int, width: int) -> Inputs:
    return {"pixel_values": torch.randn(batch, 3, height, width), "labels": torch.randint(10, (batch,))}


def on_device(build: Callable[[int], tuple[Any, Inputs]], batch: int, device: torch.device) -> tuple[Any, Inputs]:
    model, inputs = build(batch)
    return model.to(device), {name: tensor.to(device) for name, tensor in inputs.items()}


def training_step(model: Any, inputs: Inputs) -> list[torch.Tensor]:
    """The loss, the logits and each parameter's gradient."""
    output = model(**inputs)
    return [output.loss, output.logits, *torch.autograd.grad(output.loss, list(model.parameters()))]


@torch.backends.cudnn.flags(enabled=True, deterministic=True)
def main() -> None:
    torch.manual_seed(0)
    identical = True
    for build in (llama, vit, swin):
        model, inputs = on_device(build, BATCH, DEVICE)
        want = training_step(model, inputs)
        with launch.enable("all") as enabled:
            got = training_step(model, inputs)
        print(f"{type(model).__name__}\n{enabled.summary()}\n")
        identical &= all(torch.equal(a, b) and a.stride() == b.stride() for a, b in zip(got, want, strict=True))
    print("identical outputs, gradients and strides:", identical)


if __name__ == "__main__":
    main()
