"""Bringing the chains of any conditional to its law, and keeping them there.

Start with `annealing`, which is the one loop that sweeps and weighs. `jumps` reaches the modes that annealing misses.
`renewal` uses both for the chains of training, and `tracking` for ln Z as the parameters move.
"""
