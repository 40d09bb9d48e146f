"""Scores, plots and the report page."""
