"""The inner loops, which visit every site once, and their noise. All the speed tricks are here.

Start with `sites`, the loop that the others share, and `noise`. Each folder then serves one kind of state.
Arrays have the sites first, renumbered in visiting order, and the replicas last.
"""
