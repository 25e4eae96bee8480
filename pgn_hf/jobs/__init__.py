"""A task over a file: reading, writing, resuming, and sharing the work among processes."""
