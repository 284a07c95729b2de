"""The continuous batching of `transformers` itself, with its paged cache written and read by `copy_rows`.

A layer's keys and values are two overlapping views of one buffer. The engine takes two launches to write them and two
to read them; here each takes one. This replaces a class that is internal to `transformers` 5.27, so it is an example
and no public API.
"""

import collections
import inspect
from typing import Any

import torch
import transformers

from tilemove import launch

DEVICE = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
MODEL = "distilbert/distilgpt2"
PROMPTS = [
    "The capital of France is", "Once upon a time, in a small village by the sea, there lived an old", "A good kernel",
    "Data moves", "The three rules of fast code are",
]
# There are more requests than seats, and the longest prompt is cut into chunks.
SEATS, TOKENS, NEW_TOKENS = 3, 12, 5


def moved(what: Any) -> SystemExit:
    return SystemExit(
        f"This example replaces internals of transformers 5.27, which {transformers.__version__} has moved: {what}"
    )


try:
    from transformers.generation.continuous_batching.cache import ATTN_TYPE_TO_ALLOCATOR, FullAttentionCacheAllocator
except ImportError as error:
    raise moved(error) from None

calls: collections.Counter[str] = collections.Counter()


class TilemoveAllocator(FullAttentionCacheAllocator):
    def update(
        self, key_states: torch.Tensor, value_states: torch.Tensor, layer_idx: int, read_index: torch.Tensor,
        write_index: torch.Tensor,
    ) -> tuple[torch.Tensor, ...]:
        """Append the new tokens to a layer's cache, and give each request's whole context."""
        caches, new = self._kv_token_views[layer_idx], (key_states, value_states)
        # The engine sends all padding to one spare row. For CPU tensors, the default check refuses a repeated target.
        launch.copy_rows(caches, write_index, new, None, check=False)
        calls["writes"] += 1
        if not len(read_index):  # no request has earlier tokens
            return new
        context = tuple(states.new_empty(len(read_index), *states.shape[1:]) for states in new)
        launch.copy_rows(context, None, caches, read_index)
        calls["reads"] += 1
        return context


def check_the_internals() -> None:
    """The engine would catch an error in its own thread, and give no tokens."""
    theirs, ours = (getattr(kind, "update", None) for kind in (FullAttentionCacheAllocator, TilemoveAllocator))
    if ATTN_TYPE_TO_ALLOCATOR.get("full_attention") is not FullAttentionCacheAllocator:
        raise moved("ATTN_TYPE_TO_ALLOCATOR has no FullAttentionCacheAllocator under 'full_attention'")
    if not theirs or not ours or [*inspect.signature(theirs).parameters] != [*inspect.signature(ours).parameters]:
        raise moved("FullAttentionCacheAllocator.update takes other arguments")
    if "_kv_token_views" not in theirs.__code__.co_names:
        raise moved("FullAttentionCacheAllocator.update no longer reads _kv_token_views")


def generate(model: Any, prompts: list[list[int]]) -> list[list[int]]:
    generation = transformers.GenerationConfig(max_new_tokens=NEW_TOKENS, do_sample=False, eos_token_id=-1)
    batching = transformers.ContinuousBatchingConfig(
        page_size=4, num_blocks=32, max_batch_tokens=TOKENS, max_requests_per_batch=SEATS
    )
    outputs = model.generate_batch(prompts, generation, continuous_batching_config=batching, progress_bar=False)
    tokens = [output.generated_tokens for output in outputs.values()]
    if list(map(len, tokens)) != [NEW_TOKENS] * len(prompts):
        raise SystemExit("generate_batch did not complete every request; its log says why")
    return tokens


def main() -> None:
    check_the_internals()
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL).to(DEVICE)
    prompts = [tokenizer.encode(text) for text in PROMPTS]
    want = generate(model, prompts)
    ATTN_TYPE_TO_ALLOCATOR["full_attention"] = TilemoveAllocator
    got = generate(model, prompts)
    if not calls["reads"]:
        raise moved("the engine did not read its cache through the class in ATTN_TYPE_TO_ALLOCATOR")
    for prompt, tokens in zip(prompts, got, strict=True):
        print(repr(tokenizer.decode(prompt + tokens)))
    print(f"copy_rows made {calls['writes']} writes and {calls['reads']} reads")
    print("identical to the unchanged engine:", got == want)


if __name__ == "__main__":
    main()
