"""A whole experiment on drawn scenes."""
