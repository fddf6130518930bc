"""Behaving well under JAX's transformations.

`control` has branches and loops that suit the device. `refusal` makes a missing gradient an error. `shelter` keeps the
caller's strict modes and `shard_map` checks away from the library's own code.
"""
