"""Bags, images, maps, calibrations and trajectories."""
