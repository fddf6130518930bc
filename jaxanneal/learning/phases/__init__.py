"""A phase is a machine with some units clamped to each pattern of a batch. Learning compares two phases.

`base` is the protocol. `pairwise` serves machines on any graph, and `layers` serves restricted and deep machines.
"""
