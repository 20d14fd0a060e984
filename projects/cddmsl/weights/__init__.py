"""Strict readers for published weight files."""
