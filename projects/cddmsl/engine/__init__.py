"""The runner and what it needs: loop, stages, optimiser step, checkpoints."""
