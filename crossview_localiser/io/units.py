"""The units that files declare, by the names that people and programs give them."""

import re
from collections.abc import Mapping
from itertools import groupby

from crossview_localiser.errors import CrossviewError


def _named(*units: tuple[float, str]) -> dict[str, float]:
    return {name: size for size, names in units for name in names.split()}


METRES = _named(
    (1.0, "m meter"),
    (0.001, "mm millimeter"),
    (0.01, "cm centimeter"),
    (0.1, "dm decimeter"),
    (1000.0, "km kilometer"),
    (0.0254, "in inch inche"),
    (0.3048, "ft foot feet internationalfoot internationalfeet"),
    (1200 / 3937, "usft ftus footus usfoot usfeet ussurveyfoot ussurveyfeet"),
    (0.9144, "yd yard"),
)
SECONDS = _named(
    (1.0, "s sec second"),
    (1e-3, "ms msec millisecond"),
    (1e-6, "us \u03bcs usec microsecond"),
    (1e-9, "ns nsec nanosec nanosecond"),
)
PIXELS = _named((1.0, "px pix pixel"))


def find(unit: str, among: Mapping[str, float]) -> float | None:
    name = re.sub(r"[\W_]", "", unit.lower()).replace("metre", "meter")
    return among.get(name) or among.get(name.removesuffix("s") if len(name) > 3 else name)


def size(unit: str, among: Mapping[str, float], what: str) -> float:
    """`what` is the thing that is given in `unit`."""
    if (found := find(unit, among)) is None:
        known = ", ".join(next(names) for _, names in groupby(among, among.get))
        raise CrossviewError(f"{what} is in {unit!r}, which is none of {known}")
    return found
