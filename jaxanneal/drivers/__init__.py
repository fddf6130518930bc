"""Drivers run a kernel over temperatures. They know the kernel protocol, and nothing of any one model.

Start with `loop`, the one loop that they share, and then `anneal`, the simplest driver.
`replicas` spreads a run over the devices.
"""
