"""Drivers run a kernel over temperatures. They reach a model only through its kernel and its `energy`.

Start with `anneal`, the simplest driver, and then `loop`, the one loop that they share.
`replicas` spreads a run over the devices.
"""
