"""From an embedding to words: the mapper and GPT-2."""
