"""Localise a planetary rover in an aerial map from one camera."""

from crossview_localiser.environment import confine_libraries

__version__ = "0.1.0"
confine_libraries()
