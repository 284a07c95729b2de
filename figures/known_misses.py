MISSES: dict[str, dict[str, dict[str, float]]] = {"ascend": {}, "sm90": {}}
