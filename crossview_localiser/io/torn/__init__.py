"""Bag files that a power loss left unfinished, or that name a type in a way that the reader stops at.

Each format has `is_torn(path)`, `has_unknown_types(path)` and `mend(path, copy)`.
"""
