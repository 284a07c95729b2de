"""Arguments for `advance_step`, and its comparison with the oracle."""

import torch

from tests import oracles
from tests.support import Fenced
from tilemove import launch

STATE = ("input_tokens", "input_positions", "seq_lens", "slot_mapping")


def values(requests, queries=None, width=8, block_size=4, drafts=0, flat=True):
    """Tensors on the CPU that pass the checks."""
    queries, entries = requests if queries is None else queries, drafts + 1
    shape = (requests * entries,) if flat else (requests, entries)
    tensors = {name: torch.randint(max(width * block_size // 2, 1), shape) for name in STATE}
    tensors["block_tables"] = torch.randint(1000, (requests, width))
    tensors["sampled_token_ids"] = torch.randint(50000, (queries, entries) if drafts or not flat else (queries,))
    if drafts:
        valid = torch.randint(1, entries + 1, (requests, 1))
        tensors["sampled_token_ids"][torch.arange(entries) >= valid] = -1
        tensors["spec_token"] = torch.randint(-1, 50000, (requests, drafts))
        tensors["accepted_num"] = torch.randint(max(min(entries, width * block_size // 2), 1), (requests,))
    return tensors


def fenced(tensors, narrow=(), layout="contiguous"):
    """The tensors on the device, between guard bytes; those named in `narrow` as int32."""
    fences = {}
    for name, source in tensors.items():
        fence = fences[name] = Fenced(source.shape, torch.int32 if name in narrow else torch.int64, layout)
        fence.tensor.copy_(source.to(fence.tensor.dtype))
        fence.before = fence.buffer.to("cpu", copy=True)
    return fences


def step(fences, block_size=4, function=launch.advance_step, **options):
    tensors = {name: fence.tensor for name, fence in fences.items()}
    sizes = {"num_seqs": len(tensors["block_tables"]), "num_queries": len(tensors["sampled_token_ids"])}
    return function(**{**tensors, **sizes, "block_size": block_size, **options})


def check_step(fences, block_size=4, **options):
    tensors = {name: fence.tensor for name, fence in fences.items()}
    sizes = len(tensors["block_tables"]), len(tensors["sampled_token_ids"]), block_size
    want = oracles.advance_step(tensors, *sizes, options.get("cann_cores"))
    assert step(fences, block_size, **options) is None
    assert {name: tensors[name].reshape(-1).tolist() for name in STATE} == want
    assert all(fence.fence_intact() if name in STATE else fence.unchanged() for name, fence in fences.items())
