"""Continuous batching of distilgpt2 over a paged KV cache: chunked prefill, shuffled blocks and a padded batch.

As in a serving engine, every layer's caches are views of one pool of bytes, the cache write is compiled, and a hook
watches Triton's compiler.
"""

import importlib.util
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from tilemove import launch

DEVICE = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
MODEL = "distilbert/distilgpt2"
# Each prompt, with the number of tokens to add. There are more than fit at once.
REQUESTS = {
    "The capital of France is": 6, "Once upon a time, in a small village by the sea, there lived an old": 9,
    "A good kernel": 12, "Data moves": 4, "The three rules of fast code are": 7,
}
# Every step has these sizes, whatever it holds, so that a graph could capture it.
SEATS, TOKENS, BLOCK_SIZE, BLOCKS_EACH = 3, 8, 4, 7
CONTEXT = SEATS * BLOCKS_EACH * BLOCK_SIZE


@dataclass
class Request:
    tokens: list[int]
    final_length: int
    cached: int = 0
    blocks: list[int] = field(default_factory=list)


class Engine:
    def __init__(self, model: Any) -> None:
        config, self.model = model.config, model
        row = config.n_head, config.n_embd // config.n_head
        shape = config.n_layer, 2, SEATS * BLOCKS_EACH, BLOCK_SIZE, *row
        self.pool = torch.zeros(math.prod(shape) * model.dtype.itemsize, dtype=torch.uint8, device=DEVICE)
        self.caches = [layer.unbind() for layer in self.pool.view(model.dtype).view(shape)]
        self.write: Callable[..., None] = torch.compile(launch.scatter_kv_cache, fullgraph=True)
        self.context = torch.empty(2, CONTEXT, *row, device=DEVICE)
        self.positions, self.slots = torch.empty(2, TOKENS, dtype=torch.int64, device=DEVICE)
        self.key_positions = torch.empty(CONTEXT, dtype=torch.int64, device=DEVICE)

    def step(
        self, tokens: torch.Tensor, tables: torch.Tensor, cached: torch.Tensor,
        queries: torch.Tensor, keys: torch.Tensor
    ) -> torch.Tensor:
        """Each seat's next token. `queries` and `keys` are the offsets of its new tokens and of its whole context."""
        gpt = self.model.transformer
        launch.ragged_range(queries, TOKENS, starts=cached, out=self.positions)
        launch.slot_mapping(tables, self.positions, queries, BLOCK_SIZE, out=self.slots)
        launch.ragged_range(keys, CONTEXT, out=self.key_positions)
        query_seats, key_seats = (
            torch.bucketize(torch.arange(size, device=DEVICE), offsets, right=True)
            for size, offsets in ((TOKENS, queries), (CONTEXT, keys))
        )
        visible = (query_seats[:, None] == key_seats) & (self.key_positions <= self.positions[:, None])

        hidden = gpt.wte(tokens) + gpt.wpe(self.positions)
        for layer, (key_cache, value_cache) in zip(gpt.h, self.caches, strict=True):
            query, key, value = layer.attn.c_attn(layer.ln_1(hidden)).view(TOKENS, 3, *key_cache.shape[2:]).unbind(1)
            self.write(key, value, key_cache, value_cache, self.slots)
            key, value = self.context
            launch.gather_kv_cache(key_cache, value_cache, tables, keys, CONTEXT, out=(key, value))
            attended = torch.nn.functional.scaled_dot_product_attention(
                query.transpose(0, 1), key.transpose(0, 1), value.transpose(0, 1), visible
            )
            hidden = hidden + layer.attn.c_proj(attended.transpose(0, 1).flatten(1))
            hidden = hidden + layer.mlp(layer.ln_2(hidden))
        return self.model.lm_head(gpt.ln_f(hidden[queries[1:] - 1])).argmax(1)

    def bytes_allocated_by_a_write(self) -> int:
        """The largest allocation, when one token goes to the last layer."""
        key, value = self.context[:, :1]
        slot = self.slots.new_zeros(1)
        self.write(key, value, *self.caches[-1], slot)
        with torch.profiler.profile(profile_memory=True) as profile:
            self.write(key, value, *self.caches[-1], slot)
        return max(max(event.cpu_memory_usage, event.device_memory_usage) for event in profile.events())


def watch_triton() -> list[str]:
    """A list that gains each kernel as it is compiled. vLLM sets such a hook, to report compiles after its warm-up."""
    compiled: list[str] = []
    if importlib.util.find_spec("triton"):
        import triton

        def hook(fn: Any, **details: Any) -> None:
            compiled.append(fn.name)

        if hasattr(triton, "knobs"):
            triton.knobs.runtime.jit_post_compile_hook = hook
        else:
            triton.JITFunction.compiled_hook = hook
    return compiled


def padded(values: list[Any], length: int, padding: Any) -> list[Any]:
    return values + [padding] * (length - len(values))


def serve(engine: Engine, waiting: list[Request]) -> int:
    """Complete every request's tokens. Returns the number of steps."""
    free, steps = torch.randperm(SEATS * BLOCKS_EACH).tolist(), 0
    running: list[Request] = []
    while waiting or running:
        running += [waiting.pop(0) for _ in waiting[:SEATS - len(running)]]
        chunks: list[list[int]] = []
        for request in running:
            chunks.append(request.tokens[request.cached:][:TOKENS - sum(map(len, chunks))])
            while len(request.blocks) * BLOCK_SIZE < request.cached + len(chunks[-1]):
                request.blocks.append(free.pop(0))

        tables = padded([padded(request.blocks, BLOCKS_EACH, -1) for request in running], SEATS, [-1] * BLOCKS_EACH)
        cached = torch.tensor(padded([request.cached for request in running], SEATS, 0))
        new = torch.tensor(padded(list(map(len, chunks)), SEATS, 0))
        tokens = torch.tensor(padded([token for chunk in chunks for token in chunk], TOKENS, 0))
        offsets = (torch.nn.functional.pad(lengths.cumsum(0), (1, 0)) for lengths in (new, cached + new))
        sampled = engine.step(*(tensor.to(DEVICE) for tensor in (tokens, torch.tensor(tables), cached, *offsets)))

        for request, chunk, token in zip(running, chunks, sampled.tolist(), strict=False):
            request.cached += len(chunk)
            if request.cached == len(request.tokens):  # not after a chunk in the middle of a prompt
                request.tokens.append(token)
            if len(request.tokens) == request.final_length:
                free += request.blocks
        running = [request for request in running if len(request.tokens) < request.final_length]
        steps += 1
    return steps


@torch.inference_mode()
def main() -> None:
    torch.manual_seed(0)
    tokenizer, model = AutoTokenizer.from_pretrained(MODEL), AutoModelForCausalLM.from_pretrained(MODEL).to(DEVICE)
    prompts = [tokenizer.encode(text) for text in REQUESTS]
    requests = [Request(list(ids), len(ids) + new) for ids, new in zip(prompts, REQUESTS.values(), strict=True)]
    compiled, engine = watch_triton(), Engine(model)
    steps = serve(engine, list(requests))
    matches = []
    for prompt, request in zip(prompts, requests, strict=True):
        ids = torch.tensor([prompt], device=DEVICE)
        want = model.generate(
            ids, attention_mask=torch.ones_like(ids), max_length=request.final_length, do_sample=False,
            pad_token_id=tokenizer.eos_token_id,
        )
        matches.append(request.tokens == want[0].tolist())
        print(repr(tokenizer.decode(request.tokens)))
    print(f"{steps} steps; Triton compiled:", ", ".join(sorted(set(compiled))) or "nothing")
    print("copies no cache:", engine.bytes_allocated_by_a_write() < engine.caches[0][0].nbytes)
    print("identical to generate:", all(matches))


if __name__ == "__main__":
    main()
