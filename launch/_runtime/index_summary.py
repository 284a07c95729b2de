"""What a recording keeps of an index tensor in place of its values, which may be a user's text.

A summary has what decides a call's sizes and its quickest config. A replay makes up values that have the same summary.
"""

import torch

Summary = dict[str, int]

ROWS = ("index", "target_index", "source_index", "slot_mapping")
OFFSETS = ("offsets", "cu_seq_lens", "query_start_loc")


def of_argument(name: str, values: torch.Tensor, has_table: bool) -> Summary | None:
    """Summarise an argument, or return None if its values steer nothing. Without a table, `rows` is data."""
    if not values.numel():
        return None
    if name in ROWS or (has_table and name == "rows"):
        return _of_rows(values.cpu().long().flatten())
    if name in OFFSETS:
        ends = values.cpu().long().clamp(min=0)
        return {"first": int(ends[0]), "last": int(ends[-1]), "longest": int(ends.diff(append=ends[-1:]).max())}
    if name == "repeats":
        counts = values.cpu().long().clamp(min=0)
        return {"total": int(counts.sum(-1).max()), "longest": int(counts.max())}
    return {"longest": int(values.cpu().max())} if has_table and name == "lengths" else None


def _of_rows(index: torch.Tensor) -> Summary:
    named = index[index >= 0]
    distinct = len(named.unique())
    # The range is rounded down to a power of two: the highest value of a single index would be that index.
    reach = 1 << (int(named.max()) + 1).bit_length() - 1 if distinct else 0
    return {
        "named": len(named), "distinct": distinct, "reach": max(reach, distinct),
        "runs": len(named) - int((named.diff() == 1).sum()), "sorted": int((named.diff() >= 0).all()),
    }


def made_up(summary: Summary, length: int) -> torch.Tensor:
    """Return `length` int64 values on the CPU that `summary` describes."""
    if "named" in summary:
        return torch.nn.functional.pad(_rows(summary), (0, length - summary["named"]), value=-1)
    if "last" in summary:
        lengths = _lengths(summary["last"] - summary["first"], summary["longest"], length - 1)
        return torch.nn.functional.pad(lengths.cumsum(0), (1, 0)) + summary["first"]
    if "total" in summary:
        return _lengths(summary["total"], summary["longest"], length)
    return torch.full((length,), summary["longest"], device="cpu")


def _rows(summary: Summary) -> torch.Tensor:
    """Runs of equal length, which start at random within the reach."""
    place = torch.arange(summary["named"], device="cpu")
    run = max(summary["named"] // max(summary["runs"], 1), 1)
    needed, room = -(-summary["distinct"] // run), summary["reach"] // run
    if not 0 < needed <= room:
        return place % max(summary["distinct"], 1)
    order = torch.randperm(needed, generator=torch.Generator().manual_seed(0), device="cpu")
    rows = order[place // run % needed] * (room // needed) * run + place % run
    return rows.sort().values if summary["sorted"] else rows


def _lengths(total: int, longest: int, count: int) -> torch.Tensor:
    """The last is the longest, and the others share the rest evenly."""
    longest = max(min(longest, total), 0)
    ends = torch.arange(count, device="cpu") * max(total - longest, 0) // max(count - 1, 1)
    return torch.nn.functional.pad(ends.diff(), (0, 1), value=longest)[:count]
