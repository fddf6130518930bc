"""`solve`, which spends a budget of time on the drivers.

Start with `solver`, and then `budget`, the one loop under it. In that loop a strategy plans each run, a method makes
it, and a `Search` keeps the best state. Strategies and recombinations are looked up by the type of the model.

What comes before the search does know the library's own models: `presolve`, `first_answers` and `greedy`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
