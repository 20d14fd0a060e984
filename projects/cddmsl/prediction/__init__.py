"""Using a trained detector on pictures."""
