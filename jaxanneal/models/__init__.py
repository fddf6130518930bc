"""Models. Each is an energy over states, and nothing here is random.

Start with `base`, the protocol, and `ising`. `encodings` builds Ising models from couplings, QUBOs and cuts.
"""
