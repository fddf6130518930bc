"""From samples to numbers with error bars. These functions take arrays or results, and draw nothing themselves.

Start with `estimates`, which `observables` builds on. `reweighting` joins samples from several temperatures.
"""

import lazy_loader

__getattr__, __dir__, _ = lazy_loader.attach(__name__, ["observables", "reweighting"])  # `jaxanneal` reads them here
