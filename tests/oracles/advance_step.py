import torch

from tests.support import (
    Fenced,
    Program,
    device,
)
from tilemove import launch

STATE = ("input_tokens", "input_positions", "seq_lens", "slot_mapping")


def wrapped(value, bits):
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def advance_step(tensors, requests, queries, block_size, cann_cores=None):
    """The unchecked step: the four state tensors, as flat lists, from a dict of the tensor arguments."""
    tokens, positions, lengths, slots = state = [tensors[name].reshape(-1).tolist() for name in STATE]
    bits = [8 * tensors[name].element_size() for name in STATE]
    table = tensors["block_tables"].tolist()
    width = tensors["block_tables"].shape[1]

    def slot(row, position):
        if not 0 <= position < width * block_size * (requests if cann_cores else 1):
            return -1
        column = position // block_size
        block = table[column // width][column % width] + width * row if cann_cores else table[row][column]
        value = block * block_size + position % block_size
        return value if wrapped(value, bits[3]) == value and (cann_cores or block >= 0) else -1

    if "spec_token" in tensors:
        drafts, accepted = tensors["spec_token"].tolist(), tensors["accepted_num"].tolist()
        for row, samples in enumerate(tensors["sampled_token_ids"].tolist()):
            valid = [token < 0 for token in [*samples, -1]].index(True)
            for entry, token in enumerate([samples[valid - 1], *drafts[row]], row * len(samples)):
                position = wrapped(positions[entry] + accepted[row] + 1, 64)
                tokens[entry], positions[entry], lengths[entry] = token, position, position + 1
                slots[entry] = slot(row, position)
    else:
        sampled = tensors["sampled_token_ids"].reshape(-1).tolist()
        for row in range(min(queries, cann_cores or queries)):
            position = lengths[row]
            tokens[row], positions[row], lengths[row] = sampled[row], position, position + 1
            slots[row] = slot(row, position)
        for row in range(queries, requests, cann_cores or 1):
            tokens[row], positions[row], slots[row] = 0, 0, -1
    return {name: [wrapped(v, width) for v in values] for name, values, width in zip(STATE, state, bits, strict=True)}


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
    want = advance_step(tensors, *sizes, options.get("cann_cores"))
    assert step(fences, block_size, **options) is None
    assert {name: tensors[name].reshape(-1).tolist() for name in STATE} == want
    assert all(fence.fence_intact() if name in STATE else fence.unchanged() for name, fence in fences.items())


def _step_on_device(requests, queries=None, **shape):
    tensors = {name: value.to(device()) for name, value in values(requests, queries, **shape).items()}
    sizes = {"num_seqs": requests, "num_queries": queries or requests, "block_size": shape.get("block_size", 4)}
    launch.advance_step(**tensors, **sizes, check=False)


def _program(views, buffers, drafts=0, **traits):
    """A step on the state that `views` finds in `buffers`, which is a function of the number of entries."""
    others = ["sampled_token_ids", "block_tables", *(["spec_token", "accepted_num"] if drafts else [])]

    def arguments(tensors):
        requests = tensors[0].shape[0]
        state = views(requests * (drafts + 1), *tensors[len(others):])
        return dict(zip([*others, *STATE], [*tensors[:len(others)], *state], strict=True)), requests

    def ours(*tensors):
        named, requests = arguments(tensors)
        launch.advance_step(**named, num_seqs=requests, num_queries=requests, block_size=4)
        return named["seq_lens"] * 2

    def oracle(*tensors):
        named, requests = arguments(tensors)
        for name, new in advance_step(named, requests, requests, 4).items():
            named[name].copy_(torch.tensor(new))
        return named["seq_lens"] * 2

    def inputs(batch):
        tensors = values(batch, drafts=drafts)
        return *(tensors[name].to(device()) for name in others), *buffers(batch * (drafts + 1))

    return Program(ours, oracle, inputs, **traits)


def _buffer(*shape):
    return torch.randint(7, shape).to(device())


PROGRAMS = {
    "a step on rows of one buffer": _program(lambda n, *rows: rows, lambda n: _buffer(4, n).unbind()),
    "a step on offset views": _program(
        lambda n, *tails: [tail[:n] for tail in tails], lambda n: [_buffer(2 * n + 2)[n:] for _ in STATE],
        writes_views=True,
    ),
    "a step on columns": _program(
        lambda n, state: [state[:n, k] for k in range(4)], lambda n: [_buffer(n + 3, 4)], writes_views=True
    ),
    "a speculative step": _program(lambda n, *state: state, lambda n: [_buffer(n) for _ in STATE], drafts=2),
}
BATCHED = {"advance_step": lambda batch: _step_on_device(batch, batch - batch // 8, width=64, block_size=16)}
