"""What `advance_step` refuses: faults in shapes and arguments, and, when checked, in values."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from tilemove.launch._plan.arguments import index_dtype, same_device, same_shape
from tilemove.launch._plan.symbolic import surely

STATE = ("input_tokens", "input_positions", "seq_lens", "slot_mapping")


class Tensors(NamedTuple):
    """`advance_step`'s tensors, or their layouts, in the kernels' order."""

    input_tokens: Any
    input_positions: Any
    seq_lens: Any
    slot_mapping: Any
    sampled_token_ids: Any
    block_tables: Any
    spec_token: Any = None
    accepted_num: Any = None

    def given(self) -> dict[str, Any]:
        return {name: tensor for name, tensor in self._asdict().items() if tensor is not None}


def check_arguments(tensors: Tensors, requests: int, queries: int, block_size: int, cores: int | None) -> None:
    for name, tensor in tensors.given().items():
        index_dtype(name, tensor)
        same_device(name, tensor, "input_tokens", tensors.input_tokens)
    if surely(requests < 0):
        raise ValueError(f"num_seqs must not be negative, got {requests}")
    if surely(queries < 0) or surely(queries > requests):
        raise ValueError(f"num_queries must be in [0, num_seqs = {requests}], got {queries}")
    if block_size < 1 or block_size >= 1 << 63:
        raise ValueError(f"block_size must be in [1, 2**63), got {block_size}")
    if cores is not None and cores < 1:
        raise ValueError(f"cann_cores must be at least 1, got {cores}")
    table, drafts = tensors.block_tables, tensors.spec_token
    if len(table.shape) != 2 or surely(table.shape[0] != requests):
        raise ValueError(f"block_tables must have shape (num_seqs = {requests}, W), got {tuple(table.shape)}")
    if (drafts is None) != (tensors.accepted_num is None):
        missing = "spec_token" if drafts is None else "accepted_num"
        raise ValueError(f"spec_token and accepted_num go together, but {missing} is None")

    entries = 1
    if drafts is None:
        _check_shape(tensors, "sampled_token_ids", (queries,), (queries, 1))
    else:
        if cores is not None:
            raise ValueError(f"cann_cores must be None with spec_token and accepted_num, got {cores}")
        if surely(queries != requests):
            raise ValueError(f"num_queries must equal num_seqs = {requests} with spec_token, got {queries}")
        if len(drafts.shape) != 2 or surely(drafts.shape[0] != requests) or drafts.shape[1] < 1:
            raise ValueError(f"spec_token must have shape (num_seqs = {requests}, K >= 1), got {tuple(drafts.shape)}")
        entries = drafts.shape[1] + 1
        _check_shape(tensors, "sampled_token_ids", (requests, entries))
        _check_shape(tensors, "accepted_num", (requests,))
    for name in STATE:
        _check_shape(tensors, name, (requests * entries,), (requests, entries))


def _check_shape(tensors: Tensors, name: str, *allowed: tuple[int, ...]) -> None:
    shape = tuple(getattr(tensors, name).shape)
    if not any(same_shape(shape, option) for option in allowed):
        raise ValueError(f"{name} must have shape {' or '.join(map(str, allowed))}, got {shape}")


def check_values(tensors: Tensors, advancing: int, block_size: int, cann: bool) -> None:
    """Work out the step on the host, in Python's exact integers, and refuse it if it does not fit."""
    requests, width = tensors.block_tables.shape
    if tensors.spec_token is None:
        rows, source = list(range(advancing)), "seq_lens"
        positions = _flat(tensors.seq_lens[:advancing])
        tokens = _flat(tensors.sampled_token_ids[:advancing])
    else:
        entries, source = tensors.spec_token.shape[1] + 1, "input_positions and accepted_num"
        rows, accepted = [row for row in range(requests) for _ in range(entries)], _flat(tensors.accepted_num)
        if (fewest := min(accepted)) < 0:
            raise ValueError(f"accepted_num[{accepted.index(fewest)}] is {fewest}; it must not be negative")
        positions = [old + accepted[row] + 1 for row, old in zip(rows, _flat(tensors.input_positions), strict=True)]
        tokens = _speculative_tokens(tensors.sampled_token_ids.tolist(), tensors.spec_token.tolist())

    reach = width * block_size * (requests if cann else 1)
    for row, position in zip(rows, positions, strict=True):
        if not 0 <= position < reach:
            raise ValueError(
                f"the position of request {row}, from {source}, is {position}, but block_tables covers [0, {reach})"
            )
    _check_fit(tensors, "input_tokens", rows, tokens)
    _check_fit(tensors, "input_positions", rows, positions)
    _check_fit(tensors, "seq_lens", rows, [position + 1 for position in positions])

    columns = [position // block_size for position in positions]
    places = ([c // width for c in columns], [c % width for c in columns]) if cann else (rows, columns)
    blocks = tensors.block_tables[places].tolist()
    if not cann and (lowest := min(blocks, default=0)) < 0:
        row, column = (indices[blocks.index(lowest)] for indices in places)
        raise ValueError(f"request {row} reaches block_tables[{row}, {column}], which is {lowest} and names no block")
    slots = [
        (block + (width * row if cann else 0)) * block_size + position % block_size
        for block, row, position in zip(blocks, rows, positions, strict=True)
    ]
    _check_fit(tensors, "slot_mapping", rows, slots)


def _flat(tensor: torch.Tensor) -> list[int]:
    values = tensor.tolist()
    return [value for row in values for value in row] if tensor.ndim == 2 else values


def _speculative_tokens(sampled: list[list[int]], drafts: list[list[int]]) -> list[int]:
    tokens = []
    for row, samples in enumerate(sampled):
        valid = next((index for index, token in enumerate(samples) if token < 0), len(samples))
        if not valid:
            raise ValueError(f"sampled_token_ids[{row}] is {samples}; each row must start with a valid token (>= 0)")
        tokens += [samples[valid - 1], *drafts[row]]
    return tokens


def _check_fit(tensors: Tensors, name: str, rows: Sequence[int], values: Sequence[int]) -> None:
    dtype = getattr(tensors, name).dtype
    lowest, highest = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    for row, value in zip(rows, values, strict=True):
        if not lowest <= value <= highest:
            raise ValueError(f"{name} would receive {value} for request {row}, which its dtype {dtype} cannot hold")
