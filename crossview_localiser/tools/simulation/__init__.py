"""Procedural planetary sites, their views and drives across them."""
