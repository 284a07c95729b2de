"""For each operator: its oracle, its inputs and its checks, which tests in all folders share."""
