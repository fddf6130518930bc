"""Mean-field theory, in which each spin is replaced by its mean: m_i = tanh(f_i(m) / T).

Start with `equations` and `fixed_point`. `annealing`, `recall` and `bifurcation` search for minima with related rules.
`labels`, `factors` and `label_annealing` extend mean field to those models. `propagation` is belief propagation.
"""
