"""A site's map: its frame and its layers."""
