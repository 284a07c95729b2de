"""Checking and timing the cases, and the results' file, table and plot."""
