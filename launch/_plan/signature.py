"""A function's parameters, from its torch schema."""

import re
from collections.abc import Sequence


class Signature:
    """The schema's parameters, and then an `out` for each result. The *operands* are all but `check` and the outs."""

    def __init__(self, schema: str, data: Sequence[str] | None = None) -> None:
        """`data` names the tensors whose elements are moved, by default the first. The others hold indices."""
        self.name = schema.partition("(")[0].removeprefix("_")
        parameters, returns = schema.partition("(")[2].split(") -> ")
        declared = {name: kind for kind, name in map(str.split, parameters.split(","))}
        names = list(declared)
        self.data = names[:1] if data is None else data
        self.operands = [name for name in names if name != "check"]
        self.written = [name for name in names if "!" in declared[name]]

        self.returns_list = returns == "Tensor[]"  # of one result for each of `data`
        if self.returns_list:
            self.outs = [f"out[{k}]" for k in range(len(self.data))]
        else:
            self.outs = [] if returns == "()" else ["out"]
        self.types = {name: re.sub(r"\(.*\)", "", kind) for name, kind in declared.items()}
        self.types |= dict.fromkeys(self.outs, "Tensor?")
        self.tensors = [name for name, kind in self.types.items() if kind.startswith("Tensor")]

        def position(*wanted: str) -> int | None:
            return next((k for k, name in enumerate(names) if name in wanted), None)

        self.check_at, self.fill_at = position("check"), position("fill")
        self.size_at = position("output_size", "max_length")  # a size that may be None, and then depends on values
