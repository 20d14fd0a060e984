"""Pre-training of the v2l mapper."""
