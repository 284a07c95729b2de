"""FastSpeech 2 Conformer from `transformers`, with its length regulator's loop over the batch as one `feeds_repeat`."""

import torch
from transformers import FastSpeech2ConformerConfig, FastSpeech2ConformerModel
from transformers.models.fastspeech2_conformer import modeling_fastspeech2_conformer as fastspeech

from tilemove import launch

DEVICE = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
BATCH, PHONEMES = 3, 20


def length_regulator(embeddings: torch.Tensor, durations: torch.Tensor, speaking_speed: float = 1.0) -> torch.Tensor:
    if speaking_speed != 1.0:
        durations = torch.round(durations.float() * speaking_speed).long()
    return launch.feeds_repeat(embeddings, durations + (durations.sum() == 0))  # silence gets a frame for each phoneme


@torch.backends.cudnn.flags(enabled=True, deterministic=True)
def main() -> None:
    torch.manual_seed(0)
    model = FastSpeech2ConformerModel(FastSpeech2ConformerConfig(encoder_layers=1, decoder_layers=1)).to(DEVICE).train()
    durations = torch.randint(7, (BATCH, PHONEMES), device=DEVICE)
    frames = int(durations.sum(1).max())
    spectrograms = torch.randn(BATCH, frames, model.config.num_mel_bins, device=DEVICE)
    spectrograms[torch.arange(frames, device=DEVICE) >= durations.sum(1, keepdim=True)] = -100  # marks padding
    phonemes = torch.randint(1, model.config.vocab_size, (BATCH, PHONEMES), device=DEVICE)
    pitch, energy = torch.randn(2, BATCH, PHONEMES, 1, device=DEVICE)

    def training_step() -> list[torch.Tensor]:
        torch.manual_seed(1)  # the same dropout
        output = model(phonemes, torch.ones_like(phonemes), spectrograms, durations, pitch, energy)
        return [output.spectrogram, *torch.autograd.grad(output.loss, list(model.parameters()), materialize_grads=True)]

    want_spectrogram, *want_gradients = training_step()
    original, fastspeech.length_regulator = fastspeech.length_regulator, length_regulator
    spectrogram, *gradients = training_step()
    fastspeech.length_regulator = original
    print("identical output:", torch.equal(spectrogram, want_spectrogram))
    # A phoneme's gradient is a sum over its frames, which torch may add in another order.
    pairs = zip(gradients, want_gradients, strict=True)
    print("same gradients:", all(torch.allclose(ours, want, rtol=1e-4, atol=1e-6) for ours, want in pairs))


if __name__ == "__main__":
    main()
