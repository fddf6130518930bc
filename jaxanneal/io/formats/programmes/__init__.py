"""Programmes. `lp` and `mps` fill a `draft`, which becomes a problem in bits. `opb` is in bits already."""
