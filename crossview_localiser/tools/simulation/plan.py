"""The kinds of site, and the random choices that make one of a kind."""

from dataclasses import dataclass, replace

import numpy as np

from crossview_localiser.tools.simulation.noise import log_uniform

KINDS = ("mars", "moon", "sandpit")
"""Smooth ground with separate rocks. A fourth, `trail`, is grassland with paths and no rocks."""
FIELD_KINDS = ("hills", "gravel", "slabs", "yard", "street", "orbit", "pole", "trampled")
"""Ground as real sites have it. With a folder of photographs there is also `photo`."""


@dataclass(frozen=True)
class SitePlan:
    """What to build. Lengths are in camera heights, apart from `scale`, which is that height in metres."""

    kind: str  # of soil, sky and light: one of `KINDS`, `trail` or `earth`
    scale: float
    size: tuple[float, float]
    density: float  # rocks a square camera height
    radii: tuple[float, float]  # smallest and largest rock
    size_decay: float  # the number of rocks above a radius falls with this power of it
    slope: float  # root mean square
    walled: bool  # a bed that ends at the map's edge, or open country
    landforms: tuple[str, ...] = ()
    props: tuple[str, ...] = ()  # what is scattered about, and `walls`
    sun: tuple[float, float] | None = None  # its least and greatest elevation in degrees, if not the kind's
    margin: float = 12.0  # ground beyond the map

    @classmethod
    def random(cls, rng: np.random.Generator, kind: str) -> "SitePlan":
        def span(low: float, high: float) -> float:
            return log_uniform(rng, low, high)

        if kind in (*FIELD_KINDS, "photo"):
            return _field_plan(rng, kind)
        if kind == "trail":
            return cls(kind, 2.0, (110.0, 60.0), 0.0, (0.05, 0.5), 1.5, span(0.01, 0.025), False)
        if kind == "sandpit":
            scale, size = span(0.2, 0.45), (span(15, 22), span(10, 14))
            density, smallest, slope, walled = span(0.1, 0.35), span(0.06, 0.12), span(0.01, 0.04), True
        elif kind == "moon":
            scale, size = span(0.4, 1.0), (span(28, 40), span(18, 28))
            density, smallest, slope = span(0.15, 0.8), span(0.04, 0.09), span(0.015, 0.07)
            walled = bool(rng.random() < 0.6)
        else:
            scale, size = span(0.8, 2.0), (span(30, 46), span(30, 46))
            density, smallest, slope, walled = span(0.3, 3.5), span(0.025, 0.06), span(0.015, 0.08), False
        return cls(kind, scale, size, density, (smallest, span(0.4, 0.8)), rng.uniform(1.2, 2.2), slope, walled)


def _field_plan(rng: np.random.Generator, kind: str) -> SitePlan:
    def span(low: float, high: float) -> float:
        return log_uniform(rng, low, high)

    def some(**probabilities: float) -> tuple[str, ...]:
        return tuple(name for name, probability in probabilities.items() if rng.random() < probability)

    plan = replace(SitePlan.random(rng, "mars"), size=(span(28, 40), span(28, 40)), slope=span(0.015, 0.06))
    if kind == "hills":
        forms = some(stains=1, bumps=0.6, ripples=0.2)
        return replace(plan, density=span(0.3, 2), slope=span(0.08, 0.15), landforms=forms)
    if kind == "gravel":
        stones = replace(plan, kind="earth", scale=span(0.4, 0.8), size=(20, 20), radii=(span(0.04, 0.07), 0.4))
        return replace(stones, density=span(8, 25), landforms=some(stains=1, clods=0.3), margin=8)
    if kind == "slabs":
        return replace(plan, density=span(0.01, 0.4), landforms=("plates", *some(ripples=0.6, stains=0.8, bumps=0.4)))
    if kind == "yard":
        forms = ("stains", "tracks", *some(trampled=0.3, clods=0.3, diggings=0.2))
        props = ("weeds", *some(posts=0.8, crates=0.7, people=0.5, walls=0.6, trees=0.3))
        yard = replace(plan, kind="earth", scale=span(0.3, 0.7), slope=span(0.008, 0.03))
        return replace(yard, density=span(0.02, 0.4), landforms=forms, props=props)
    if kind == "street":
        street = replace(plan, kind="earth", scale=span(1.8, 2.5), density=0.002, slope=span(0.005, 0.02))
        return replace(street, landforms=("stains", "roads"), props=some(trees=1, crates=0.8, posts=0.6, weeds=0.3))
    if kind == "orbit":
        forms = ("stains", *some(bumps=0.6, ripples=0.3, plates=0.25, craters=0.3))
        return replace(plan, scale=2.0, size=(70, 70), density=span(0.2, 1.5), landforms=forms)
    if kind == "pole":
        forms = ("craters", "bumps", "stains")
        return replace(plan, kind="moon", scale=1.0, density=span(0.03, 0.5), landforms=forms, sun=(5, 12))
    if kind == "trampled":
        forms = ("trampled", *some(clods=0.6, diggings=0.65, craters=0.2, bumps=0.5, tracks=0.3))
        bed = replace(plan, kind="moon", scale=span(0.5, 1.5), size=(span(12, 18), span(10, 14)), walled=True, margin=1)
        stones = replace(bed, density=span(0.5, 2), radii=(span(0.025, 0.05), 0.2), slope=span(0.005, 0.02))
        return replace(stones, landforms=forms, props=("walls",), sun=(6, 30))
    return replace(plan, density=span(0.01, 0.6), landforms=("photographed", *some(bumps=0.5)))
