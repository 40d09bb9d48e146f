"""Localise a planetary rover in an aerial map from one camera."""

from importlib import import_module
from typing import TYPE_CHECKING

from crossview_localiser.environment import confine_libraries
from crossview_localiser.errors import CrossviewError

__all__ = ["CrossviewError", "Localiser", "Location", "Place", "Result"]
__version__ = "0.2.0"
confine_libraries()

if TYPE_CHECKING:
    from crossview_localiser.api import Localiser, Location, Place, Result
else:

    def __getattr__(name):
        """The API loads the whole core, so it is imported only when it is used."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.api"), name)
