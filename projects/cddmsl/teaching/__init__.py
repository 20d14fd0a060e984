"""Pseudo-labels for unlabelled images, from a teacher."""
