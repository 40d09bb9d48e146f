"""An endless supply of mask pairs for the small dual encoder, damaged as real masks are."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se2, se3
from crossview_localiser.geometry.patch_geometry import OVERSAMPLING, UNSEEN, PatchGeometry
from crossview_localiser.maps.layers import RockMap
from crossview_localiser.measurement.patches import PatchSampler, pool
from crossview_localiser.tools.simulation.noise import log_uniform
from crossview_localiser.tools.simulation.plan import KINDS, SitePlan
from crossview_localiser.tools.simulation.site import Site, build_site
from crossview_localiser.tools.simulation.sketch import shapes, sketch_map, sketch_view

_SITES_AT_ONCE = 16
_NEIGHBOURS = 2  # poses come in groups a short way apart, so that the loss must tell them apart


def sketched_batches(geometry: PatchGeometry, size: int, seed: int) -> Iterator[tuple[Array, Array]]:
    """Batches of ground and aerial patches, (size, 1, pixels, pixels) each."""
    rng = np.random.default_rng(seed)
    sites = [_SketchedSite(geometry, rng) for _ in range(_SITES_AT_ONCE)]
    while True:
        if rng.random() < 0.4:
            sites[rng.integers(len(sites))] = _SketchedSite(geometry, rng)
        chosen = rng.choice(len(sites), 4, replace=False)
        ground, aerial = zip(*(sites[i].pairs(-(-size // 4), rng) for i in chosen), strict=True)
        yield np.concatenate(ground)[:size], np.concatenate(aerial)[:size]


class _SketchedSite:
    """A site one unit of camera height in scale."""

    def __init__(self, geometry: PatchGeometry, rng: np.random.Generator) -> None:
        plan = SitePlan.random(rng, str(rng.choice(KINDS)))
        size = (min(plan.size[0], 32), min(plan.size[1], 32))
        self._site: Site = build_site(replace(plan, scale=1.0, size=size), rng)
        self._geometry, self._shapes = geometry, shapes(self._site.rocks)
        centres = self._site.rocks.centres
        self._soil = self._site.terrain.height(centres)
        self._frame = self._site.frame(0.04)
        mapped = (rng.random(len(centres)) > rng.uniform(0, 0.12)) & (np.abs(centres[:, :2] - 16) < 17).all(1)
        rock = sketch_map(centres[mapped], self._shapes[mapped] * rng.uniform(0.8, 1.25), self._frame)
        # On gritty soil a segmenter speckles the map with grains that no view shows as rocks.
        self._grit = log_uniform(rng, 0.002, 0.06) if rng.random() < 0.45 else 0.0
        rock = rock | (rng.random(rock.shape, np.float32) < self._grit)
        self._sampler = PatchSampler.of(RockMap.from_mask(rock, self._frame), geometry, 1.0)

    def pairs(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        poses = self._frame.random_poses(count, rng)
        inward = np.arctan2(*(self._site.size / 2 - poses[:, :2]).T[::-1])
        poses[:, 2] = inward + rng.normal(0, 1.1, count)
        leaders = poses[np.arange(count) // _NEIGHBOURS * _NEIGHBOURS]
        poses = se2.compose(leaders, rng.normal(0, (0.55, 0.55, 0.11), (count, 3)))
        ground = np.stack([self._ground(pose, rng) for pose in poses])
        return ground, self._sampler(se2.compose(poses, rng.normal(0, (0.02, 0.02, 0.003), (count, 3))))

    def _ground(self, pose: Array, rng: np.random.Generator) -> Array:
        geometry, rocks = self._geometry, self._site.rocks
        side = geometry.pixels * OVERSAMPLING
        fx, fy = side / 2, side / (geometry.top - geometry.bottom)
        matrix = np.array([[fx, 0, side / 2 - 0.5], [0, fy, geometry.top * fy - 0.5], [0, 0, 1]])
        mast = se3.transform(se3.BODY_FROM_OPTICAL, np.array([0, 0, rng.normal(1, 0.02)]))
        eye = self._site.terrain.stand(pose, 0.5) @ mast
        dropped = rng.uniform(0, 0.35) * rng.random()
        seen = np.flatnonzero(rng.random(len(self._soil)) > dropped)
        centres = rocks.centres[seen]
        false = rng.random(len(seen)) < dropped / 4
        centres[false, :2] += rng.normal(0, 1.5, (false.sum(), 2))
        mask = sketch_view(centres, self._shapes[seen], self._soil[seen], eye, matrix, side, side)
        mask[tuple(rng.integers((side // 4, 0), side, (round(rng.random() * 2000 * self._grit), 2)).T)] = 1
        # A real camera seldom fills the level one's picture.
        mask[round(side * rng.uniform(0.7, 1.4)) :] = UNSEEN
        if (narrower := round(side * rng.uniform(-0.6, 0.22))) > 0:
            mask[:, :narrower] = mask[:, -narrower:] = UNSEEN
        return pool(mask, geometry)
