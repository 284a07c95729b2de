"""Those who are told of each call that has run: see `launch.record`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

# Each takes a launcher or an operator, the arguments, and the keywords.
LISTENERS: list[Callable[[Any, Sequence[Any], Mapping[str, Any]], None]] = []


def tell(called: Any, args: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    for listener in tuple(LISTENERS):
        listener(called, args, keywords)
