"""What every kind of model is made of: the `Model` protocol, graphs, noise, the site loop, and the rule for `vmap`.

Start with `model`, and then `site_loop`, which the fast sweeps share. In a sweep, arrays have the sites first,
renumbered in visiting order, and the replicas last.
"""

import lazy_loader

__getattr__, __dir__, _ = lazy_loader.attach(__name__, ["graphs"])  # `jaxanneal.graphs` is read from here
