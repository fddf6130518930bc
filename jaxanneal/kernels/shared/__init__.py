"""What several ready-made kernels share.

`binding` links a kernel to its model. `joining` is the rule for `vmap`, and
`move_costs` summarises costs for the automatic temperatures.
"""
