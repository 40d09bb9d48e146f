"""How the rover has moved between two views."""
