"""The named and drawn cases that miss their limits: for each model and reason, a bound in microseconds for each case.

A test fails if a case passes its bound, or if the cases that miss are not exactly these.
"""

MISSES: dict[str, dict[str, dict[str, float]]] = {
    "ascend": {
        "Each load or store has a fixed cost, however short it is": {
            "advance_step, seed 2039, draw 5": 275,
            "copy_rows, seed 2039, draw 2": 16.9,
            "feeds_repeat, FastSpeech 2 batch, gradient": 45.1,
            "feeds_repeat, seed 2039, draw 1, gradient": 81.7,
            "feeds_repeat, seed 2039, draw 8": 40.6,
            "gather_kv_cache, seed 2039, draw 1": 62.8,
            "gather_kv_cache, seed 2039, draw 3": 11.2,
            "gather_kv_cache, seed 2039, draw 6": 196,
            "gather_segments, seed 2039, draw 1": 14.9,
            "gather_segments, seed 2039, draw 9": 50,
            "jagged_to_padded, seed 2039, draw 10": 147,
            "scatter_rows, seed 2039, draw 1": 8.8,
            "scatter_segments, seed 2039, draw 3": 193,
            "scatter_segments, seed 2039, draw 5": 119,
            "scatter_segments, seed 2039, draw 8": 1830,
            "stack, seed 2039, draw 1": 330,
            "strided_slice, seed 2039, draw 3, gradient": 8.89,
            "tpttr, seed 2039, draw 10": 47.5,
            "trttp, covariance pooling": 284,
            "trttp, seed 2039, draw 10": 28.6,
            "window_merge, Swin-T detection, odd": 73.7,
            "window_merge, seed 2039, draw 1": 75.5,
            "window_merge, seed 2039, draw 1, gradient": 27.5,
            "window_partition, seed 2039, draw 3, gradient": 27.5,
        },
        "Short or transposed axes are gathered on chip, at a cost for each word": {
            "stack, seed 2039, draw 4": 8.33,
        },
        "In a transposed tensor, each element of a row takes a burst of its own": {
            "copy_rows, seed 2039, draw 9": 15.9,
            "gather_rows, seed 2039, draw 5": 33,
            "gather_segments, seed 2039, draw 10": 38.8,
            "gather_segments, seed 2039, draw 5": 21.4,
            "roll, seed 2039, draw 6": 119,
            "split, seed 2039, draw 1": 175,
            "strided_slice, seed 2039, draw 5": 274,
        },
        "A transposed input is first copied, in a launch of its own": {
            "feeds_repeat, seed 2039, draw 6": 14.9,
            "jagged_to_padded, seed 2039, draw 5": 9.89,
            "padded_to_jagged, seed 2039, draw 10": 36.3,
        },
        "Finding the source of each short row takes many instructions": {
            "feeds_repeat, DLRM features, odd": 50.2,
            "feeds_repeat, DLRM features, odd, gradient": 49.5,
            "feeds_repeat, graph edges": 985,
            "feeds_repeat, seed 2039, draw 10": 41.1,
            "feeds_repeat, seed 2039, draw 3, gradient": 53.2,
            "feeds_repeat, seed 2039, draw 4": 10.4,
            "feeds_repeat, voxel points": 499,
            "feeds_repeat, voxel points, gradient": 386,
            "jagged_to_padded, DLRM id lists, odd": 78.5,
            "padded_to_jagged, seed 2039, draw 3": 161,
            "padded_to_jagged, seed 2039, draw 3, gradient": 184,
            "window_merge, Swin-T detection, odd, gradient": 85.8,
            "window_merge, seed 2039, draw 10": 111,
            "window_partition, seed 2039, draw 10": 110,
            "window_partition, seed 2039, draw 5": 300,
        },
        "A row is moved once for each time that it is named, and the model has no cache": {
            "copy, seed 2039, draw 8": 11.7,
            "gather_rows, Qwen3-30B-A3B dispatch, large": 372,
            "gather_rows, seed 2039, draw 8": 18.2,
        },
        "The gradient sorts its index, and loads each row by itself": {
            "gather_rows, Qwen3-30B-A3B dispatch, large, gradient": 439,
            "gather_rows, seed 2039, draw 1, gradient": 322,
            "gather_rows, seed 2039, draw 3, gradient": 180,
        },
        "Finding each token's request takes many vector instructions": {
            "ragged_range, seed 2039, draw 1": 73.1,
            "ragged_range, seed 2039, draw 10": 96.8,
            "ragged_range, seed 2039, draw 5": 30,
            "ragged_range, seed 2039, draw 6": 130,
            "ragged_range, seed 2039, draw 8": 93.7,
            "slot_mapping, seed 2039, draw 1": 75.4,
            "slot_mapping, seed 2039, draw 10": 70.9,
            "slot_mapping, seed 2039, draw 3": 20.6,
            "slot_mapping, seed 2039, draw 4": 9.37,
            "slot_mapping, seed 2039, draw 5": 48.5,
            "slot_mapping, seed 2039, draw 6": 236,
            "slot_mapping, seed 2039, draw 8": 275,
        },
    },
    "sm90": {
        "Short or misaligned rows move one word at a time, and use part of each sector": {
            "copy_rows, seed 2039, draw 10": 8.57,
            "copy_rows, seed 2039, draw 5": 15.5,
            "gather_segments, seed 2039, draw 1": 9.56,
            "scatter_rows, seed 2039, draw 5": 9.78,
            "stack, seed 2039, draw 1": 18.2,
            "stack, seed 2039, draw 8": 57.4,
            "tpttr, seed 2039, draw 10": 11,
            "window_partition, seed 2039, draw 10": 6.75,
        },
        "In a transposed tensor, each element of a row takes a sector of its own": {
            "gather_rows, seed 2039, draw 5": 13.3,
            "padded_to_jagged, seed 2039, draw 3": 14,
        },
        "The counts are summed in a launch of their own, and searched for each row": {
            "feeds_repeat, DLRM features, odd": 9.5,
            "feeds_repeat, DLRM features, odd, gradient": 13.1,
            "feeds_repeat, seed 2039, draw 1, gradient": 24.7,
            "feeds_repeat, seed 2039, draw 10": 8.08,
            "feeds_repeat, seed 2039, draw 3, gradient": 12.1,
            "feeds_repeat, seed 2039, draw 8": 10.3,
            "feeds_repeat, voxel points": 44.6,
            "feeds_repeat, voxel points, gradient": 45.8,
        },
        "The gradient sorts its index, so that its sums repeat to the bit": {
            "gather_rows, seed 2039, draw 1, gradient": 50.8,
            "gather_rows, seed 2039, draw 3, gradient": 36.8,
        },
    },
}


def bounds(target: str) -> dict[str, float]:
    """Return the bound of each known miss on `target`, by its title."""
    return {title: us for cases in MISSES[target].values() for title, us in cases.items()}
