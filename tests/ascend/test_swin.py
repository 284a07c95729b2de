import torch
from transformers import SwinConfig, SwinForImageClassification

from tests.ascend import emulator
from tilemove import launch


@torch.no_grad()
def test_swins_forward_pass_equals_torchs():
    model = SwinForImageClassification(SwinConfig(num_labels=10, attn_implementation="eager")).eval()  # Swin-T
    images = torch.randn(2, 3, 224, 224)
    with launch.enable(), emulator.recording() as runs:
        logits = model(images).logits
    assert torch.equal(logits, model(images).logits)

    # Five blocks shift their windows, there and back. The last stage is a single window, which does not shift.
    assert [run.launched.name for run in runs] == ["roll_kernel"] * 10
    stages = [(56, 96), (28, 192), *[(14, 384)] * 3]
    written = [2 * side * side * channels * 4 for side, channels in stages for _ in range(2)]
    assert [sum(run.traffic["y_ptr"].moved) for run in runs] == written
