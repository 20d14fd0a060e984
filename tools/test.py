#!/usr/bin/env python3
"""`cddmsl test`, under MMDetection's name for it."""

from environment import run

if __name__ == "__main__":
    run("test")
