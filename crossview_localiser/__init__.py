"""Localise a planetary rover in an aerial map from one camera."""
