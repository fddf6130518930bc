"""Mean-field theory, in which each spin is replaced by its mean: m_i = tanh(f_i(m) / T).

Start with `fixed_point`. `annealing`, `recall` and `bifurcation` search for minima with related rules, and
`propagation` is belief propagation. Each family has its own equations, in its file `mean_field`.
"""
