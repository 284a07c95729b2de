"""The kinds of bad value that kernels find, and what each means for each operator. This needs no Triton."""

OFFSETS, INDEX, SOURCE, PLACE, BLOCK, COUNT, TOTAL, SAMPLE, OVERFLOW = range(1, 10)
# The upper half of a reported code. It tells a report from whatever the memory held before.
REPORTED = 0x7A11 << 16

_BAD_OFFSETS = "{} decreases, or leaves the axis that it cuts"
_JAGGED = {OFFSETS: _BAD_OFFSETS.format("offsets")}
_SEGMENTS = _JAGGED | {INDEX: "rows names a row beyond table", PLACE: "starts puts a segment outside table's width"}
_NO_BLOCK = "block_tables names no block where one is needed"

MESSAGES = {
    "advance_step": {
        PLACE: "seq_lens, or input_positions with accepted_num, gives a position outside block_tables",
        BLOCK: _NO_BLOCK,
        COUNT: "accepted_num is negative",
        SAMPLE: "a row of sampled_token_ids starts with no valid token",
        OVERFLOW: "a new value does not fit input_tokens, input_positions, seq_lens or slot_mapping",
    },
    "copy_rows": {INDEX: "target_index names a row beyond target", SOURCE: "source_index names a row beyond source"},
    "feeds_repeat": {COUNT: "repeats holds a negative count", TOTAL: "repeats sums to more than output_size"},
    "gather_kv_cache": {
        OFFSETS: _BAD_OFFSETS.format("cu_seq_lens"),
        PLACE: "cu_seq_lens or seq_starts gives a position outside block_tables",
        BLOCK: _NO_BLOCK,
    },
    "gather_rows": {INDEX: "index names a row beyond x"},
    "gather_segments": _SEGMENTS,
    "jagged_to_padded": _JAGGED,
    "padded_to_jagged": _JAGGED,
    "ragged_range": _JAGGED | {OVERFLOW: "starts gives a position that the result's dtype cannot hold"},
    "roll": _JAGGED,
    "scatter_kv_cache": {INDEX: "slot_mapping names a slot beyond the cache"},
    "scatter_rows": {INDEX: "index names a row beyond target"},
    "scatter_segments": _SEGMENTS,
    "slot_mapping": {
        OFFSETS: _BAD_OFFSETS.format("query_start_loc"),
        INDEX: "rows names a row beyond block_tables",
        PLACE: "positions holds one outside block_tables",
        BLOCK: "block_tables names no block where one is needed, or gives a slot that the result cannot hold",
    },
}


def describe(operator: str, fault: int) -> str:
    return f"{operator}: {MESSAGES[operator][fault]}"
