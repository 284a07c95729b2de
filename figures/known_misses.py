"""The named and drawn cases that miss their limits: for each model and reason, a bound in microseconds for each case.

A test fails if a case passes its bound, or if the cases that miss are not exactly these.
"""

MISSES: dict[str, dict[str, dict[str, float]]] = {
    "ascend": {
        "Each load or store has a fixed cost, however short it is": {
            "feeds_repeat, FastSpeech 2 batch, gradient": 45.1,
            "feeds_repeat, seed 2033, draw 1": 9.77,
            "feeds_repeat, seed 2033, draw 1, gradient": 13.9,
            "gather_kv_cache, seed 2033, draw 10": 173,
            "gather_segments, seed 2033, draw 10": 58.4,
            "gather_segments, seed 2033, draw 5": 9.42,
            "padded_to_jagged, seed 2033, draw 1, gradient": 14.0,
            "roll, seed 2033, draw 3, gradient": 31.3,
            "scatter_rows, seed 2033, draw 1": 9.47,
            "scatter_rows, seed 2033, draw 6": 29.6,
            "scatter_segments, seed 2033, draw 1": 224,
            "scatter_segments, seed 2033, draw 6": 29.7,
            "trttp, covariance pooling": 284,
            "trttp, seed 2033, draw 3": 13.3,
            "window_merge, Swin-T detection, odd": 73.7,
            "window_partition, seed 2033, draw 5": 166,
        },
        "Short or transposed axes are gathered on chip, at a cost for each word": {
            "pad, seed 2033, draw 6": 47.9,
            "stack, seed 2033, draw 1": 25.4,
            "stack, seed 2033, draw 7": 37.7,
            "stack, seed 2033, draw 9": 68.5,
            "tpttr, seed 2033, draw 10": 60.8,
        },
        "In a transposed tensor, each element of a row takes a burst of its own": {
            "feeds_repeat, seed 2033, draw 4": 12.1,
            "gather_rows, seed 2033, draw 5": 1280,
            "gather_segments, seed 2033, draw 1": 34.4,
            "gather_segments, seed 2033, draw 6": 45.9,
            "jagged_to_padded, seed 2033, draw 6": 51.9,
            "pad, seed 2033, draw 5": 56.4,
            "roll, seed 2033, draw 3": 54.9,
            "scatter_rows, seed 2033, draw 7": 8.2,
            "scatter_segments, seed 2033, draw 7": 8.68,
            "window_merge, seed 2033, draw 9": 7.86,
            "window_partition, seed 2033, draw 1": 128,
        },
        "Finding the source of each short row takes many instructions": {
            "feeds_repeat, DLRM features, odd": 50.2,
            "feeds_repeat, DLRM features, odd, gradient": 49.5,
            "feeds_repeat, graph edges": 985,
            "feeds_repeat, seed 2033, draw 10": 16.9,
            "feeds_repeat, seed 2033, draw 2, gradient": 20.1,
            "feeds_repeat, seed 2033, draw 5": 40.3,
            "feeds_repeat, seed 2033, draw 6": 8.82,
            "feeds_repeat, voxel points": 499,
            "feeds_repeat, voxel points, gradient": 386,
            "gather_rows, seed 2033, draw 8": 7.84,
            "gather_rows, seed 2033, draw 9": 55.4,
            "gather_segments, seed 2033, draw 8": 70.5,
            "jagged_to_padded, DLRM id lists, odd": 81.2,
            "jagged_to_padded, seed 2033, draw 1, gradient": 12.8,
            "padded_to_jagged, seed 2033, draw 3": 204,
            "padded_to_jagged, seed 2033, draw 8": 13.7,
            "roll, seed 2033, draw 1": 11.7,
            "scatter_segments, seed 2033, draw 3": 610,
            "window_merge, Swin-T detection, odd, gradient": 85.8,
            "window_merge, seed 2033, draw 1, gradient": 26.7,
            "window_merge, seed 2033, draw 10": 51.5,
            "window_partition, seed 2033, draw 3": 25.9,
            "window_partition, seed 2033, draw 6": 115,
            "window_partition, seed 2033, draw 8": 52.9,
        },
        "A row is moved once for each time that it is named, and the model has no cache": {
            "gather_rows, Qwen3-30B-A3B dispatch, large": 372,
        },
        "The gradient sorts its index, and loads each row by itself": {
            "gather_rows, Qwen3-30B-A3B dispatch, large, gradient": 439,
            "gather_rows, seed 2033, draw 1, gradient": 145,
            "gather_rows, seed 2033, draw 2, gradient": 30.6,
            "gather_rows, seed 2033, draw 3, gradient": 147,
        },
        "Finding each token's request takes many vector instructions": {
            "ragged_range, seed 2033, draw 1": 26.6,
            "ragged_range, seed 2033, draw 3": 119,
            "ragged_range, seed 2033, draw 6": 51.6,
            "ragged_range, seed 2033, draw 9": 17.8,
            "slot_mapping, seed 2033, draw 1": 47.6,
            "slot_mapping, seed 2033, draw 10": 260,
            "slot_mapping, seed 2033, draw 3": 207,
            "slot_mapping, seed 2033, draw 5": 34.2,
            "slot_mapping, seed 2033, draw 6": 68.2,
            "slot_mapping, seed 2033, draw 8": 46.8,
        },
        "The counts are summed, and the parts of a long segment joined, in launches of their own": {
            "feeds_repeat, seed 2033, draw 3, gradient": 14.6,
        },
    },
    "sm90": {
        "Short or misaligned rows move one word at a time, and use part of each sector": {
            "copy_rows, seed 2033, draw 8": 22.5,
            "scatter_rows, seed 2033, draw 10": 23.3,
            "tpttr, seed 2033, draw 10": 25.4,
            "tpttr, seed 2033, draw 6": 13.4,
            "window_partition, seed 2033, draw 6": 7.29,
        },
        "In a transposed tensor, each element of a row takes a sector of its own": {
            "gather_rows, seed 2033, draw 5": 33.7,
        },
        "The counts are summed in a launch of their own, and searched for each row": {
            "feeds_repeat, DLRM features, odd": 9.5,
            "feeds_repeat, DLRM features, odd, gradient": 13.1,
            "feeds_repeat, seed 2033, draw 1, gradient": 10.9,
            "feeds_repeat, seed 2033, draw 2, gradient": 7.64,
            "feeds_repeat, seed 2033, draw 3, gradient": 10.0,
            "feeds_repeat, seed 2033, draw 5": 7.83,
            "feeds_repeat, voxel points": 44.6,
            "feeds_repeat, voxel points, gradient": 45.8,
        },
        "Within twice a copy, but slower than `torch.compile`, which has static shapes and checks nothing": {
            "cat, seed 2033, draw 6": 11.4,
            "roll, seed 2033, draw 3": 27.6,
            "scatter_kv_cache, seed 2033, draw 1": 10.2,
            "stack, seed 2033, draw 1": 5.97,
            "trttp, seed 2033, draw 10": 25.5,
        },
        "The gradient sorts its index, so that its sums repeat to the bit": {
            "gather_rows, seed 2033, draw 1, gradient": 27.7,
            "gather_rows, seed 2033, draw 3, gradient": 33.7,
        },
        "Each short row searches the offsets for its segment": {
            "padded_to_jagged, seed 2033, draw 3": 20.6,
        },
    },
}


def bounds(target: str) -> dict[str, float]:
    """Return the bound of each known miss on `target`, by its title."""
    return {title: us for cases in MISSES[target].values() for title, us in cases.items()}
