"""Factor graphs: tables over any number of variables.

Start with `factor_graph`, the model, and `kernel`. `conversion` writes the other local models in this form.
"""

from jaxanneal.families.factors import kernel  # noqa: F401
