"""Greedy decoding of distilgpt2 over a paged KV cache, with shuffled blocks and a padded batch."""

from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from tilemove import launch

DEVICE = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
MODEL = "distilbert/distilgpt2"
PROMPTS = ["The capital of France is", "Once upon a time, in a small village by the sea,", "A good kernel"]
BATCH, BLOCK_SIZE, BLOCKS_EACH, NEW_TOKENS = 5, 4, 8, 16


def next_tokens(
    model: Any, cache: torch.Tensor, tokens: torch.Tensor, positions: torch.Tensor, slots: torch.Tensor,
    tables: torch.Tensor,
) -> torch.Tensor:
    """Each token writes its key and value to its slot, and attends to the blocks in its row of `tables`."""
    gpt, heads = model.transformer, model.config.n_head
    pages = (tables[:, :, None] * BLOCK_SIZE + torch.arange(BLOCK_SIZE, device=DEVICE)).flatten(1)
    visible = torch.arange(pages.shape[1], device=DEVICE) <= positions[:, None, None, None]
    hidden = gpt.wte(tokens) + gpt.wpe(positions)
    for layer, stored in zip(gpt.h, cache, strict=True):
        projected = layer.attn.c_attn(layer.ln_1(hidden)).unflatten(1, (3, heads, -1))
        stored[slots] = projected[:, 1:]  # padding rows have slot -1, the spare last entry
        keys, values = stored[pages].permute(2, 0, 3, 1, 4)
        attended = torch.nn.functional.scaled_dot_product_attention(projected[:, 0, :, None], keys, values, visible)
        hidden = hidden + layer.attn.c_proj(attended.flatten(1))
        hidden = hidden + layer.mlp(layer.ln_2(hidden))
    return model.lm_head(gpt.ln_f(hidden)).argmax(1)


def decode(model: Any, prompts: list[torch.Tensor]) -> torch.Tensor:
    config, queries = model.config, len(prompts)
    tables = torch.randperm(BATCH * BLOCKS_EACH, dtype=torch.int32).view(BATCH, -1).to(DEVICE)
    entry = 2, config.n_head, config.n_embd // config.n_head  # a key and a value
    cache = torch.zeros(config.n_layer, tables.numel() * BLOCK_SIZE + 1, *entry, device=DEVICE)
    tokens, positions, slots, lengths = torch.zeros(4, BATCH, dtype=torch.int64, device=DEVICE)

    first = []
    for row, prompt in enumerate(prompts):
        places = torch.arange(len(prompt), device=DEVICE)
        prompt_slots = tables[row, places // BLOCK_SIZE] * BLOCK_SIZE + places % BLOCK_SIZE
        first.append(next_tokens(model, cache, prompt, places, prompt_slots, tables[row].expand(len(prompt), -1))[-1])
        lengths[row] = len(prompt)

    sampled = [torch.stack(first)]
    while len(sampled) < NEW_TOKENS:
        launch.advance_step(tokens, sampled[-1], positions, lengths, slots, tables, BATCH, queries, BLOCK_SIZE)
        sampled.append(next_tokens(model, cache, tokens, positions, slots, tables)[:queries])
    return torch.stack(sampled, 1)


@torch.inference_mode()
def main() -> None:
    torch.manual_seed(0)
    tokenizer, model = AutoTokenizer.from_pretrained(MODEL), AutoModelForCausalLM.from_pretrained(MODEL).to(DEVICE)
    prompts = [torch.tensor(tokenizer.encode(text), device=DEVICE) for text in PROMPTS]
    matches = []
    for text, prompt, ours in zip(PROMPTS, prompts, decode(model, prompts), strict=True):
        want = model.generate(
            prompt[None], attention_mask=torch.ones_like(prompt[None]), max_new_tokens=NEW_TOKENS, do_sample=False,
            pad_token_id=tokenizer.eos_token_id,
        )[0, len(prompt):]
        matches.append(torch.equal(ours[:len(want)], want))
        print(repr(text + tokenizer.decode(ours)))
    print("identical to generate:", all(matches))


if __name__ == "__main__":
    main()
