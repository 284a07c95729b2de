"""What the planners of `advance_step` and `slot_mapping` share."""

from collections.abc import Mapping
from typing import NamedTuple

from tilemove.launch._plan.layout import Layout

# A step of more entries than this is tuned apart from smaller ones.
SMALL_STEP = 2048


class Step(NamedTuple):
    """A call of `advance_step`. Its `tensors` have the kernels' names, in the kernels' order."""

    tensors: Mapping[str, Layout]
    page_size: int
    queries: int
    entries: int | None  # of each request, in speculative decoding
    cann_cores: int | None

    @property
    def table(self) -> Layout:
        return self.tensors["table"]

    @property
    def requests(self) -> int:
        return self.table.shape[0]

    @property
    def size_class(self) -> int:
        return 1 if self.requests * (self.entries or 1) <= SMALL_STEP else 2

    @property
    def reach(self) -> int:
        """The positions that the table serves. CANN's kernel reads all its rows as one."""
        return self.table.shape[1] * self.page_size * (self.requests if self.cann_cores else 1) + self.requests

    def row_strides(self) -> dict[str, int]:
        """Return the strides from request to request of a speculative step, whose state may be flat."""
        return {
            f"{name}_row_stride": layout.strides[0] * (self.entries or 1 if len(layout.shape) == 1 else 1)
            for name, layout in self.tensors.items() if name != "accepted"
        }


class Slots(NamedTuple):
    """A call of `slot_mapping`."""

    out: Layout
    table: Layout
    positions: Layout
    offsets: Layout
    index: Layout | None  # type: ignore[assignment]  # hides tuple.index
    page_size: int
    ranks: int
    rank: int
    interleave: int

    @property
    def layouts(self) -> list[Layout]:
        return [layout for layout in self[:5] if isinstance(layout, Layout)]

    @property
    def reach(self) -> int:
        height, width = self.table.shape
        return (max(width, 1) * self.page_size + self.interleave) * self.ranks + height

    def arguments(self) -> dict[str, object]:
        """Return those that all its kernels take alike."""
        return {
            "offsets_ptr": self.offsets, "segments": self.offsets.numel - 1, "rows": self.out.numel,
            "table_row_stride": self.table.strides[0], "height": self.table.shape[0], "width": self.table.shape[1],
            "index_ptr": self.index, "rank": self.rank,
            "PAGE_SIZE": self.page_size, "RANKS": self.ranks, "INTERLEAVE": self.interleave,
        }
