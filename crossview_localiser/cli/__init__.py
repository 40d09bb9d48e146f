"""The `crossview` command."""
