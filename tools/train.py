#!/usr/bin/env python3
"""`cddmsl train`, under MMDetection's name for it."""

from environment import run

if __name__ == "__main__":
    run("train")
