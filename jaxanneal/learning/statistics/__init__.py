"""Estimating the moments of a phase, by enumeration, sampling or mean field.

Start with `moments`, which has the three choices and dispatches to the other files.
"""
