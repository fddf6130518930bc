"""Drivers run a kernel over temperatures. They reach a model only through its kernel and its `energy`.

Each names the rule that it prefers for spins, and `ais` lets an RBM bring its own path.

Start with `loop`, the one loop that they share, and then `anneal`, the simplest driver.
`replicas` spreads a run over the devices.
"""
