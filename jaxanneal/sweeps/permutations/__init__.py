"""Sweeps over permutations, such as tours.

`tour_moves` chooses a move, and `tour_loop` makes it on a CPU. `batched_tours` does so on an accelerator.
`swaps` serves quadratic assignments.
"""
