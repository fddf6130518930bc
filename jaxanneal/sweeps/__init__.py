"""Three ways to visit every site once, and the noise for it. The one home of speed tricks.

Arrays here have the sites first, renumbered in visiting order, and the replicas last.
"""
