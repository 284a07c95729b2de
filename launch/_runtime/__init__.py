"""Running a plan: backends, the launch and stored tuning results."""
