"""Kernels on an energy that the user writes as a function of one state.

Start with `chain`, which maps one chain's move over the replicas. `hastings` and `conditional` build on it.
"""
