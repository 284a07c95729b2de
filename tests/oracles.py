"""The operators' contracts in plain Python and torch indexing."""

import math

import torch


def strided_slice(x, starts, ends, axes=None, steps=None):
    axes = range(len(starts)) if axes is None else axes
    for axis, start, end, step in zip(axes, starts, ends, steps or [1] * len(starts), strict=True):
        kept = list(range(x.shape[axis]))[start:end:step]
        x = x.index_select(axis, torch.tensor(kept, dtype=torch.int64, device=x.device))
    return x


def slice_v3(x, begin, size):
    return x[tuple(slice(first, None if n == -1 else first + n) for first, n in zip(begin, size, strict=True))]


def feeds_repeat(feeds, counts, output_size=None):
    rows = []
    for row, count in enumerate(map(int, counts)):
        rows += [row] * (count if output_size is None else min(count, output_size - len(rows)))
    copies = feeds[torch.tensor(rows, dtype=torch.int64)]
    return torch.cat([copies, feeds.new_zeros((output_size or len(rows)) - len(rows), *feeds.shape[1:])])


def triangle(n, uplo, order, diagonal):
    """The row and column of each packed entry."""
    places = [(i, j) if order == "row" else (j, i) for i in range(n) for j in range(n)]
    kept = [(i, j) for i, j in places if (i < j if uplo == "U" else i > j) or (diagonal and i == j)]
    return torch.tensor(kept, dtype=torch.int64).view(-1, 2).unbind(1)


def trttp(a, uplo="U", order="column", diagonal=True):
    rows, columns = triangle(a.shape[-1], uplo, order, diagonal)
    return a[..., rows, columns]


def tpttr(ap, uplo="U", order="column", diagonal=True, symmetric=False):
    n = math.isqrt(2 * ap.shape[-1]) + (not diagonal)
    rows, columns = triangle(n, uplo, order, diagonal)
    source = torch.zeros(n, n, dtype=torch.int64)
    source[rows, columns] = torch.arange(1, len(rows) + 1)
    if symmetric:
        source[columns, rows] = torch.arange(1, len(rows) + 1)
    return torch.cat([ap.new_zeros(*ap.shape[:-1], 1), ap], -1)[..., source]


def wrapped(value, bits):
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def advance_step(tensors, requests, queries, block_size, cann_cores=None):
    """The unchecked step: the four state tensors, as flat lists, from a dict of the tensor arguments."""
    names = ("input_tokens", "input_positions", "seq_lens", "slot_mapping")
    tokens, positions, lengths, slots = state = [tensors[name].reshape(-1).tolist() for name in names]
    bits = [8 * tensors[name].element_size() for name in names]
    table = tensors["block_tables"].tolist()
    width = tensors["block_tables"].shape[1]

    def slot(row, position):
        if not 0 <= position < width * block_size * (requests if cann_cores else 1):
            return -1
        column = position // block_size
        block = table[column // width][column % width] + width * row if cann_cores else table[row][column]
        value = block * block_size + position % block_size
        return value if wrapped(value, bits[3]) == value else -1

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
    return {name: [wrapped(v, width) for v in values] for name, values, width in zip(names, state, bits, strict=True)}
