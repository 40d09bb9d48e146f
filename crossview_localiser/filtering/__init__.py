"""Particles, motion models, rival hypotheses and health."""
