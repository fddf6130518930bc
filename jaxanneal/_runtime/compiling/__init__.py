"""Compiled functions: bounded in memory by `jit`, and kept on disk by `cache`. `memo` remembers set-up on the host."""
