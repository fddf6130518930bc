"""Sweeps over labels, on the index tables of the sweeps over spins.

`layout` has the sweeps, and `building` binds a model to them. `colouring` is a faster sweep for graph colouring.
`factors` serves factor graphs, and `parts` serves partitions.
"""
