"""A Swin Transformer from `transformers` switched over by `launch.enable()`: same output, same gradients."""


import torch
from transformers import SwinConfig, SwinForImageClassification

from tilemove import launch

DEVICE = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


@torch.backends.cudnn.flags(enabled=True, deterministic=True)
def main() -> None:
    torch.manual_seed(0)
    config = SwinConfig(depths=[2, 2, 2, 2], num_labels=10, drop_path_rate=0.0, attn_implementation="eager")
    model = SwinForImageClassification(config).to(DEVICE)
    images, labels = torch.randn(2, 3, 224, 224, device=DEVICE), torch.tensor([3, 7], device=DEVICE)

    def training_step() -> list[torch.Tensor]:
        output = model(images, labels=labels)
        return [output.logits, *torch.autograd.grad(output.loss, list(model.parameters()))]

    want_logits, *want_gradients = training_step()
    with launch.enable():  # the model is unchanged
        logits, *gradients = training_step()
    print("identical output:", torch.equal(logits, want_logits))
    print("identical gradients:", all(map(torch.equal, gradients, want_gradients)))


if __name__ == "__main__":
    main()
