"""Annotation readers, training pairs and test domains."""
