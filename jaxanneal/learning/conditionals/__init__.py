"""The law of the free variables given the held ones. Every phase of learning, and all inference, works on one.

Start with `base`, which has the protocol. `spins` has what the machines on spins share: `layers` runs an RBM as
matmuls, and `pairwise` runs any graph. `sites` is for a model whose sites are all visible.
"""
