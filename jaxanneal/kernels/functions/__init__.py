"""Kernels for models that have no local terms, so that every move is priced on the whole state.

`base` has what they share. `langevin` moves all sites at once, along the gradient. `sites` and `memory` move one.
"""
