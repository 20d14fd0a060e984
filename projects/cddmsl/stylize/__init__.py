"""Stylisers that give a labelled image the look of an unlabelled domain."""
