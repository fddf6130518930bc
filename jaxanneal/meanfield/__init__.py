"""Mean-field theory: each spin is replaced by its mean, m_i = tanh(f_i(m)/T)."""
