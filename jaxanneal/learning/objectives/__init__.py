"""The losses that training lowers, each with an explicit gradient.

`base` is the protocol, and `likelihood` is the default objective.
"""
