"""Bag files that a power loss left unfinished. Each format has `is_torn(path)` and `mend(path, copy)`."""
