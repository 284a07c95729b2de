"""The figures that the manual publishes. This folder is for a checkout, and is not installed."""
