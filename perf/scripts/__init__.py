"""Sweep scripts: one for each of the five operators from CANN."""
