"""Bag files that a power loss left unfinished, or that name a type in a way that the reader stops at.

Each format has `is_truncated(path)`, `has_unknown_types(path)` and `recover(path, copy)`.
"""
