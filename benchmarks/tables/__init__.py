"""The tables of docs/performance.md. Each is a function that yields a header, and then its rows.

Every solver is timed in a new process, which imports all of these modules. So they import only NumPy at the top, and
each function imports the rest. Start reading at `timing`.
"""
