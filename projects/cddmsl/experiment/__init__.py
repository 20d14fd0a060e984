"""A detector's experiment: its settings, the checks before step one, and its stages in their order."""
