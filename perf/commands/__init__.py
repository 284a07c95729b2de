"""The subcommands of `tilemove`. The docstring of each function is its line of help."""
