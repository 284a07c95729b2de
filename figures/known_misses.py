"""The named and drawn cases that miss their limits: for each model and reason, a bound in microseconds for each case.

A test fails if a case passes its bound, or if the cases that miss are not exactly these.
"""

MISSES: dict[str, dict[str, dict[str, float]]] = {
    "ascend": {
        "Each load or store has a fixed cost, however short it is": {
            "advance_step, seed 2036, draw 3": 3310,
            "copy_rows, seed 2036, draw 4": 12.7,
            "feeds_repeat, FastSpeech 2 batch, gradient": 45.1,
            "gather_kv_cache, seed 2036, draw 1": 44.7,
            "gather_kv_cache, seed 2036, draw 10": 119,
            "gather_kv_cache, seed 2036, draw 4": 11.2,
            "gather_kv_cache, seed 2036, draw 6": 45.5,
            "gather_segments, seed 2036, draw 8": 814,
            "jagged_to_padded, seed 2036, draw 10": 50.5,
            "jagged_to_padded, seed 2036, draw 5": 52.4,
            "padded_to_jagged, seed 2036, draw 1": 110,
            "padded_to_jagged, seed 2036, draw 6": 53.3,
            "padded_to_jagged, seed 2036, draw 9": 32.6,
            "roll, seed 2036, draw 3": 28.6,
            "roll, seed 2036, draw 3, gradient": 23.7,
            "scatter_kv_cache, seed 2036, draw 10": 25.7,
            "trttp, covariance pooling": 284,
            "window_merge, Swin-T detection, odd": 73.7,
            "window_merge, seed 2036, draw 8": 22.6,
            "window_partition, seed 2036, draw 3, gradient": 21.3,
        },
        "Short or transposed axes are gathered on chip, at a cost for each word": {
            "pad, seed 2036, draw 4": 13.4,
            "stack, seed 2036, draw 5": 73.8,
        },
        "In a transposed tensor, each element of a row takes a burst of its own": {
            "cat, seed 2036, draw 3": 320,
            "cat, seed 2036, draw 8": 18.3,
            "copy_rows, seed 2036, draw 9": 162,
            "gather_segments, seed 2036, draw 6": 60.3,
            "padded_to_jagged, seed 2036, draw 5": 193,
            "scatter_segments, seed 2036, draw 3": 81.2,
            "scatter_segments, seed 2036, draw 5": 1240,
            "split, seed 2036, draw 9": 15.1,
            "stack, seed 2036, draw 10": 79.8,
            "tpttr, seed 2036, draw 10": 35.3,
            "window_partition, seed 2036, draw 6": 13.8,
        },
        "Finding the source of each short row takes many instructions": {
            "feeds_repeat, DLRM features, odd": 50.2,
            "feeds_repeat, DLRM features, odd, gradient": 49.5,
            "feeds_repeat, graph edges": 985,
            "feeds_repeat, seed 2036, draw 1": 31.1,
            "feeds_repeat, seed 2036, draw 1, gradient": 137,
            "feeds_repeat, seed 2036, draw 2": 8.14,
            "feeds_repeat, seed 2036, draw 3": 10.3,
            "feeds_repeat, seed 2036, draw 3, gradient": 31.4,
            "feeds_repeat, seed 2036, draw 5": 22.9,
            "feeds_repeat, voxel points": 499,
            "feeds_repeat, voxel points, gradient": 386,
            "gather_rows, seed 2036, draw 10": 118,
            "jagged_to_padded, DLRM id lists, odd": 78.5,
            "padded_to_jagged, seed 2036, draw 3": 15.2,
            "padded_to_jagged, seed 2036, draw 8": 8.67,
            "roll, seed 2036, draw 1": 11.6,
            "roll, seed 2036, draw 1, gradient": 13.1,
            "roll, seed 2036, draw 4": 13.2,
            "roll, seed 2036, draw 5": 91.3,
            "window_merge, Swin-T detection, odd, gradient": 85.8,
            "window_merge, seed 2036, draw 1": 58.2,
            "window_merge, seed 2036, draw 3, gradient": 91.7,
            "window_merge, seed 2036, draw 6": 13.8,
            "window_partition, seed 2036, draw 1": 16.9,
            "window_partition, seed 2036, draw 1, gradient": 266,
            "window_partition, seed 2036, draw 10": 147,
        },
        "A row is moved once for each time that it is named, and the model has no cache": {
            "gather_rows, Qwen3-30B-A3B dispatch, large": 372,
            "gather_rows, seed 2036, draw 4": 8.08,
        },
        "The gradient sorts its index, and loads each row by itself": {
            "gather_rows, Qwen3-30B-A3B dispatch, large, gradient": 439,
            "gather_rows, seed 2036, draw 1, gradient": 25.7,
            "gather_rows, seed 2036, draw 3, gradient": 479,
        },
        "Finding each token's request takes many vector instructions": {
            "ragged_range, seed 2036, draw 3": 295,
            "ragged_range, seed 2036, draw 4": 12.4,
            "ragged_range, seed 2036, draw 5": 93.6,
            "ragged_range, seed 2036, draw 8": 26.4,
            "slot_mapping, seed 2036, draw 1": 27.0,
            "slot_mapping, seed 2036, draw 10": 69.5,
            "slot_mapping, seed 2036, draw 3": 106,
            "slot_mapping, seed 2036, draw 5": 131,
            "slot_mapping, seed 2036, draw 6": 270,
            "slot_mapping, seed 2036, draw 8": 70.4,
            "slot_mapping, seed 2036, draw 9": 17.0,
        },
    },
    "sm90": {
        "Short or misaligned rows move one word at a time, and use part of each sector": {
            "copy_rows, seed 2036, draw 5": 11.5,
            "roll, seed 2036, draw 5": 10.7,
            "scatter_kv_cache, seed 2036, draw 1": 78.5,
            "scatter_rows, seed 2036, draw 1": 38.1,
        },
        "In a transposed tensor, each element of a row takes a sector of its own": {
            "scatter_segments, seed 2036, draw 5": 23.1,
            "stack, seed 2036, draw 5": 27.5,
        },
        "The counts are summed in a launch of their own, and searched for each row": {
            "feeds_repeat, DLRM features, odd": 9.5,
            "feeds_repeat, DLRM features, odd, gradient": 13.1,
            "feeds_repeat, seed 2036, draw 1, gradient": 14.2,
            "feeds_repeat, seed 2036, draw 3, gradient": 13.7,
            "feeds_repeat, voxel points": 44.6,
            "feeds_repeat, voxel points, gradient": 45.8,
        },
        "Within twice a copy, but slower than `torch.compile`, which has static shapes and checks nothing": {
            "cat, seed 2036, draw 5": 9.16,
            "copy, seed 2036, draw 5": 12.8,
            "stack, seed 2036, draw 3": 7.04,
            "window_partition, seed 2036, draw 10": 7.36,
            "window_partition, seed 2036, draw 8": 7.84,
        },
        "The gradient sorts its index, so that its sums repeat to the bit": {
            "gather_rows, seed 2036, draw 3, gradient": 36.5,
        },
    },
}


def bounds(target: str) -> dict[str, float]:
    """Return the bound of each known miss on `target`, by its title."""
    return {title: us for cases in MISSES[target].values() for title, us in cases.items()}
