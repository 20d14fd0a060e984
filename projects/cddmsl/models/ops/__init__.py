"""Operators, and their fast paths for a CPU."""
