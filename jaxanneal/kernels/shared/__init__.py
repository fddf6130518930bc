"""What several ready-made kernels share.

`binding` links a kernel to its model, and `host` lists its steps in NumPy. `joining` is the rule for `vmap`, and
`move_costs` summarises costs for the automatic temperatures.
"""
