"""Imports every module that adds to a registry."""
