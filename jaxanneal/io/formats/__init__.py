"""One reader for each standard format. `io.problems` detects the format of a file and calls its reader."""
