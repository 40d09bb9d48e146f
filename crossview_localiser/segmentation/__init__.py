"""Image to rock mask."""
