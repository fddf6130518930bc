"""`save` and `load`.

Start with `files`. `outline` turns an object into arrays and back, and `classes` lists the names that a file may hold.
"""
