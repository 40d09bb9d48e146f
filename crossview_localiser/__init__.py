"""Localise a planetary rover in an aerial map from one camera."""

from crossview_localiser.environment import confine_libraries

confine_libraries()
