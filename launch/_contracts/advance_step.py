"""`advance_step`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from tilemove.launch._contracts.indices import check_not_capturing
from tilemove.launch._op import Op
from tilemove.launch._plan.arguments import index_dtype, same_device, same_shape
from tilemove.launch._plan.symbolic import clamped_to_int64, surely

STATE = ("input_tokens", "input_positions", "seq_lens", "slot_mapping")


class Step(NamedTuple):
    """The operands, in the schema's order. The tensors may be layouts."""

    input_tokens: Any
    sampled_token_ids: Any
    input_positions: Any
    seq_lens: Any
    slot_mapping: Any
    block_tables: Any
    num_seqs: int
    num_queries: int
    block_size: int
    spec_token: Any
    accepted_num: Any
    cann_cores: int | None

    def tensors(self) -> dict[str, Any]:
        """Those that are given, the state first."""
        names = *STATE, "sampled_token_ids", "block_tables", "spec_token", "accepted_num"
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    @property
    def advancing(self) -> int:
        return self.num_queries if self.cann_cores is None else min(self.num_queries, self.cann_cores)


def _check_arguments(*operands: Any) -> None:
    step = Step(*operands)
    requests, queries, block_size, cores = step.num_seqs, step.num_queries, step.block_size, step.cann_cores
    for name, tensor in step.tensors().items():
        index_dtype(name, tensor)
        same_device(name, tensor, "input_tokens", step.input_tokens)
    if surely(requests < 0):
        raise ValueError(f"num_seqs must not be negative, got {requests}")
    if surely(queries < 0) or surely(queries > requests):
        raise ValueError(f"num_queries must be in [0, num_seqs = {requests}], got {queries}")
    if block_size < 1 or block_size >= 1 << 63:
        raise ValueError(f"block_size must be in [1, 2**63), got {block_size}")
    if cores is not None and cores < 1:
        raise ValueError(f"cann_cores must be at least 1, got {cores}")
    table, drafts = step.block_tables, step.spec_token
    if len(table.shape) != 2 or surely(table.shape[0] != requests):
        raise ValueError(f"block_tables must have shape (num_seqs = {requests}, W), got {tuple(table.shape)}")
    if (drafts is None) != (step.accepted_num is None):
        missing = "spec_token" if drafts is None else "accepted_num"
        raise ValueError(f"spec_token and accepted_num go together, but {missing} is None")

    entries = 1
    if drafts is None:
        _check_shape(step, "sampled_token_ids", (queries,), (queries, 1))
    else:
        if cores is not None:
            raise ValueError(f"cann_cores must be None with spec_token and accepted_num, got {cores}")
        if surely(queries != requests):
            raise ValueError(f"num_queries must equal num_seqs = {requests} with spec_token, got {queries}")
        if len(drafts.shape) != 2 or surely(drafts.shape[0] != requests) or drafts.shape[1] < 1:
            raise ValueError(f"spec_token must have shape (num_seqs = {requests}, K >= 1), got {tuple(drafts.shape)}")
        entries = drafts.shape[1] + 1
        _check_shape(step, "sampled_token_ids", (requests, entries))
        _check_shape(step, "accepted_num", (requests,))
    for name in STATE:
        _check_shape(step, name, (requests * entries,), (requests, entries))


def _check_shape(step: Step, name: str, *allowed: tuple[int, ...]) -> None:
    shape = tuple(getattr(step, name).shape)
    if not any(same_shape(shape, option) for option in allowed):
        raise ValueError(f"{name} must have shape {' or '.join(map(str, allowed))}, got {shape}")


def _read_values(*arguments: Any) -> None:
    """Work out the step on the host, in Python's exact integers, and refuse it if it does not fit."""
    step = Step(*arguments[:-1])
    if not step.num_seqs:
        return
    check_not_capturing(step.input_tokens.device)
    advancing, block_size, cann = step.advancing, step.block_size, step.cann_cores is not None
    requests, width = step.block_tables.shape
    if step.spec_token is None:
        rows, source = list(range(advancing)), "seq_lens"
        positions = _flat(step.seq_lens[:advancing])
        tokens = _flat(step.sampled_token_ids[:advancing])
    else:
        entries, source = step.spec_token.shape[1] + 1, "input_positions and accepted_num"
        rows, accepted = [row for row in range(requests) for _ in range(entries)], _flat(step.accepted_num)
        if (fewest := min(accepted)) < 0:
            raise ValueError(f"accepted_num[{accepted.index(fewest)}] is {fewest}; it must not be negative")
        positions = [old + accepted[row] + 1 for row, old in zip(rows, _flat(step.input_positions), strict=True)]
        tokens = _speculative_tokens(step.sampled_token_ids.tolist(), step.spec_token.tolist())

    reach = width * block_size * (requests if cann else 1)
    for row, position in zip(rows, positions, strict=True):
        if not 0 <= position < reach:
            raise ValueError(
                f"the position of request {row}, from {source}, is {position}, but block_tables covers [0, {reach})"
            )
    _check_fit(step, "input_tokens", rows, tokens)
    _check_fit(step, "input_positions", rows, positions)
    _check_fit(step, "seq_lens", rows, [position + 1 for position in positions])

    columns = [position // block_size for position in positions]
    at = ([c // width for c in columns], [c % width for c in columns]) if cann else (rows, columns)
    blocks = step.block_tables[at].tolist()
    if not cann and (lowest := min(blocks, default=0)) < 0:
        row, column = (indices[blocks.index(lowest)] for indices in at)
        raise ValueError(f"request {row} reaches block_tables[{row}, {column}], which is {lowest} and names no block")
    slots = [
        (block + (width * row if cann else 0)) * block_size + position % block_size
        for block, row, position in zip(blocks, rows, positions, strict=True)
    ]
    _check_fit(step, "slot_mapping", rows, slots)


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


def _check_fit(step: Step, name: str, rows: Sequence[int], values: Sequence[int]) -> None:
    dtype = getattr(step, name).dtype
    lowest, highest = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    for row, value in zip(rows, values, strict=True):
        if not lowest <= value <= highest:
            raise ValueError(f"{name} would receive {value} for request {row}, which its dtype {dtype} cannot hold")


def _slots(
    table: torch.Tensor, rows: torch.Tensor, positions: torch.Tensor, block_size: int, cann: bool,
    dtype: torch.dtype,
) -> torch.Tensor:
    if not table.numel():
        return torch.full_like(positions, -1)
    (requests, width), columns = table.shape, positions // block_size
    valid = (positions >= 0) & (columns < width * (requests if cann else 1))
    columns = columns.where(valid, 0)
    entries = (table[columns // width, columns % width] if cann else table[rows, columns]).long()
    blocks = entries + width * rows if cann else entries
    slots = blocks * block_size + positions % block_size
    fits = (blocks >= entries) & (slots // block_size == blocks) & (slots.to(dtype) == slots)  # nothing wrapped
    return slots.where(valid & fits & (cann or entries >= 0), -1)


def _reference(*operands: Any) -> None:
    step = Step(*operands)
    if not step.num_seqs:
        return
    sampled, queries, cores, moving = step.sampled_token_ids, step.num_queries, step.cann_cores, step.advancing
    entries = 1 if step.spec_token is None else sampled.shape[1]
    tokens, positions, lengths, slots = (getattr(step, name).view(-1, entries) for name in STATE)
    if step.spec_token is not None:
        valid_samples = (sampled >= 0).cumprod(1).sum(1, keepdim=True)
        new_tokens = torch.cat([sampled.gather(1, (valid_samples - 1) % entries), step.spec_token], 1)
        new_positions = positions.long() + step.accepted_num[:, None] + 1
    else:
        new_tokens, new_positions = sampled.reshape(queries, 1)[:moving], lengths[:moving].to(torch.int64, copy=True)
    rows = torch.arange(moving, device=tokens.device)[:, None]
    slots[:moving] = _slots(step.block_tables, rows, new_positions, step.block_size, cores is not None, slots.dtype)
    tokens[:moving], positions[:moving], lengths[:moving] = new_tokens, new_positions, new_positions + 1
    padding = slice(queries, None, min(cores or 1, len(tokens)))
    tokens[padding], positions[padding], slots[padding] = 0, 0, -1


ADVANCE_STEP = Op(
    "advance_step(Tensor(a!) input_tokens, Tensor sampled_token_ids, Tensor(b!) input_positions, Tensor(c!) seq_lens,"
    " Tensor(d!) slot_mapping, Tensor block_tables, SymInt num_seqs, SymInt num_queries, SymInt block_size,"
    " Tensor? spec_token, Tensor? accepted_num, SymInt? cann_cores, bool? check) -> ()",
    data=(),
    shape=_check_arguments,
    read_values=_read_values,
    reference=_reference,
    within_int64=lambda *args: (*args[:-2], *clamped_to_int64(args[-2:-1]), args[-1]),
)
