"""From a call's arguments to a plan: checks, layouts, axes, overlap and results."""
