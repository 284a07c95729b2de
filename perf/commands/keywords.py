"""The end of a command's help: the operators and, for those that were chosen, what `--shape` and `--args` take."""

import inspect
import re
import textwrap
from collections.abc import Sequence

from tilemove import launch
from tilemove.perf import ops

WIDTH = 100
SHAPES = {
    "advance_step": "the block table's", "slot_mapping": "the block table's", "scatter_rows": "the target's",
    "scatter_kv_cache": "a cache's", "gather_kv_cache": "a cache's", "window_merge": "the image's",
    "ragged_range": "the number of segments", "jagged_to_padded": "the number of segments, then a row's",
    "cat": "the result's", "stack": "each tensor's", "copy_rows": "a cache's",
    "gather_segments": "the table's", "scatter_segments": "the table's",
}
# What each of the cases' `input_options` means.
INPUTS = {
    "strides": "the input's strides",
    "offset": "its storage offset",
    "memory_order": "its axes in memory, outermost first; (0, 2, 3, 1) is channels-last",
    "gap": "unused elements after each innermost line, as in a slice of a wider tensor",
    "column_major": "True transposes its last two axes",
    "expanded": "axes along which it has a stride of 0",
    "shares": "the tensors' lengths along dim, or their proportions",
    "count": "the number of tensors",
    "dense": "the positions of the tensors that are contiguous, whatever the others' layout",
    "repeated": "the positions of the tensors that are expanded along axis 0",
    "index_dtype": "'int32' or 'int64', for indices, offsets and tables",
    "segments": "the number of segments",
    "sequences": "the number of sequences",
    "lengths": "(low, high): the range of their lengths",
    "skew": "above 1, most of the random numbers are low; their mean is 1 / (skew + 1) of the range",
    "row_shifts": "(low, high): the range of a shift for each row",
    "counts": "(low, high): the range of the counts",
    "longest": "one large count",
    "batched": "True makes axis 0 a batch",
    "copies": "how often the index names each row",
    "indices": "the length of a random index",
    "in_order": "True sorts the index",
    "negative": "how many of the indices name no row",
    "tokens": "the tokens of each sequence",
    "padded": "the length of the padded batch",
    "qkv": "the width of the fused row that holds keys and values",
    "split": "where to cut one cache's last axis into keys and values",
    "head_major": "True stores a block's heads one after another",
    "width": "the block table's width",
    "values": "True adds a value cache",
    "indexed": "the sides with an index: 'both', within the cache; 'source', a read of it; 'target', a write",
    "accepted": "True keeps only a random part of each segment",
    "with_rows": "True gives each segment a random row of the table",
    "with_starts": "True gives each segment a start",
    "drafts": "the draft tokens of each request",
    "num_queries": "the requests that are not padding",
    "block_size": "the slots in a block",
    "int32": "True, or the names of the tensors that are int32",
    "state_stride": "the stride of the state tensors",
}
# The cases pass these themselves.
DERIVED = {"advance_step": "num_seqs", "window_merge": "size"}


def operators() -> str:
    return "operators:\n" + _filled(", ".join(sorted(ops.KINDS)))


def described(chosen: Sequence[str]) -> str:
    hint = "With --op OPERATOR, this help lists what --shape and --args take."
    return "\n\n".join([operators(), *(map(_operator, chosen) if chosen else [hint])])


def of_launcher(op: str) -> list[str]:
    """Its parameters that take more than tensors, which the command line cannot give."""
    parameters = inspect.signature(getattr(launch, op)).parameters.values()
    plain = [p.name for p in parameters if re.search(r"\b(SupportsIndex|bool|str)\b", str(p.annotation))]
    return [name for name in plain if name not in (DERIVED.get(op), *ops.KINDS[op].input_options)]


def _operator(op: str) -> str:
    example = next(case for case in ops.FORWARD if case.op == op and case.demo)
    shape = SHAPES.get(op, "the input's")
    return "\n".join([
        f"{op}:", _filled(f"--shape is {shape}. --args takes the launcher's {', '.join(of_launcher(op))}; and also:"),
        *(_filled(INPUTS.get(name, ""), f"    {name:<14}") for name in ops.KINDS[op].input_options),
        f"  For example: {example.arguments}",
    ])


def _filled(text: str, start: str = "  ") -> str:
    return textwrap.fill(text, WIDTH, initial_indent=start, subsequent_indent=" " * len(start)) or start
