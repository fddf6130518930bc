"""Sweeps over spins. They all visit the sites in one order, so they sample the same law.

`layout` binds a model to a sweep, and `base` is the protocol that the sweeps follow. Read `sparse` first.
`colour_blocks` and `unrolled_panels` are for accelerators, and `panels` is for dense graphs on a CPU.
"""
