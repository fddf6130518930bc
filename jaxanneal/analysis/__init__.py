"""From samples to numbers with error bars. These functions take arrays or results, and draw nothing themselves.

Start with `estimates`, which `observables` builds on. `reweighting` joins samples from several temperatures.
"""
