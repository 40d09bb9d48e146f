"""The simulator's pictures as a training set for segmenters."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.camera import Camera
from crossview_localiser.geometry.mount import Mount
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.tools.simulation.look import Light, random_look
from crossview_localiser.tools.simulation.noise import log_uniform
from crossview_localiser.tools.simulation.plan import KINDS, SitePlan
from crossview_localiser.tools.simulation.props import rover
from crossview_localiser.tools.simulation.render import Picture, Renderer
from crossview_localiser.tools.simulation.site import Site, build_site
from crossview_localiser.tools.training.render_cache import cached_renders

SIDE = 224
_VIEWS, _TRIES = 12, 8  # of each site, and for a viewpoint
# How often each kind of site is seen from the ground, and from above.
_SHARES = {
    "mars": (5, 6), "moon": (2, 4), "sandpit": (2, 3), "trampled": (14, 1), "yard": (3, 3), "gravel": (2, 3),
    "slabs": (1, 2), "pole": (1, 2), "hills": (1, 1), "street": (1, 0),
}  # fmt: skip


def is_aerial(index: int) -> bool:
    """Every fourth site is seen from above."""
    return index // _VIEWS % 4 == 1


def unlit(render: Array) -> Array:
    """Where a render is too dark to show a rock that is there."""
    return np.asarray(cv2.dilate(np.ascontiguousarray(render[..., 1]), np.ones((15, 15), np.uint8)) < 14)


def rendered_set(count: int, seed: int) -> Array:
    """(count, SIDE, SIDE, 4) uint8 of RGB and rock share."""
    return cached_renders(partial(_pictures, seed), count, 2 * _VIEWS)


def _pictures(seed: int) -> Iterator[Array]:
    rng = np.random.default_rng(seed)
    for first in itertools.count(0, _VIEWS):
        shares = np.array(list(_SHARES.values()))[:, int(is_aerial(first))]
        kind = str(rng.choice(list(_SHARES), p=shares / shares.sum()))
        for picture in (_from_above if is_aerial(first) else _from_the_ground)(kind, rng):
            yield np.dstack([picture.image, picture.rock])


def _from_the_ground(kind: str, rng: np.random.Generator) -> Iterator[Picture]:
    plan = SitePlan.random(rng, kind)
    # Small and crowded: a picture teaches in proportion to the rocks in it.
    size = (min(plan.size[0], 28), min(plan.size[1], 22))
    density = max(plan.density, min(max(plan.density, 0.1) * log_uniform(rng, 1, 6), 5))
    plan = replace(plan, size=size, density=density, size_decay=plan.size_decay - rng.uniform(0, 0.5))
    if kind == "trampled":
        size = (log_uniform(rng, 2.5, 7), log_uniform(rng, 2.5, 7))
        plan = replace(plan, size=size, density=log_uniform(rng, 2, 8), margin=0.5)
    elif plan.landforms:
        plan = replace(plan, size=(14, 14), margin=4)
    site = build_site(plan, rng)
    renderer = Renderer(site, random_look(site, rng), apart=True)
    for view in range(_VIEWS):
        if view == _VIEWS // 2:
            renderer = replace(renderer, look=random_look(site, rng))
        if plan.landforms and view % (_VIEWS // 2) == 0:
            renderer = replace(renderer, exposure=rng.uniform(0.3, 0.7))
        for _ in range(_TRIES):
            camera, base, mount = _viewpoint(site, rng, close=view % 3 == 1 and kind in (*KINDS, "gravel", "slabs"))
            eye, light = base @ mount.base_from_optical, _light(site, rng)
            if not site.props or _is_telling(renderer, camera, eye, light):
                break
        body = rover(rng).placed(base, plan.scale) if rng.random() < 0.3 else None
        yield renderer.ground(camera, eye, light, body=body)


def _is_telling(renderer: Renderer, camera: Camera, eye: Array, light: Light) -> bool:
    """Whether a thumbnail shows a lit rock and much else that is lit, as one from behind a wall does not."""
    lit, direct = (renderer.ground(camera.resized(16, 16), eye, each) for each in (light, replace(light, ambient=1e-4)))
    bright = direct.image[..., 1] > np.maximum(0.5 * lit.image[..., 1], 20)
    return bool(bright.mean() > 0.45 and (bright & (lit.rock > 0)).any())


def _light(site: Site, rng: np.random.Generator) -> Light:
    """Indoors, often one hard lamp."""
    light = Light.random(rng, site.plan)
    if not site.plan.walled or rng.random() < (0.15 if site.props else 0.5):
        return light
    x, y = site.size * rng.uniform(0.2, 0.8, 2)
    pool = (x, y, site.size.max() * log_uniform(rng, 0.25, 1))
    return replace(light, ambient=log_uniform(rng, 0.004, 0.1), strength=log_uniform(rng, 0.7, 2), pool=pool)


def _from_above(kind: str, rng: np.random.Generator) -> Iterator[Picture]:
    """At about twice a map's usual resolution, which is how maps are segmented."""
    plan = SitePlan.random(rng, kind)
    pixel = plan.radii[0] / log_uniform(rng, 1.6, 9 if kind in KINDS else 4)
    crowded = log_uniform(rng, 0.003, 0.012) / plan.radii[0] ** 2
    density = plan.density if kind == "gravel" else crowded * (1 if kind in KINDS else 0.4)
    site = build_site(replace(plan, size=(4 * SIDE * pixel,) * 2, density=density, walled=True, margin=0.5), rng)
    renderer = Renderer(site, random_look(site, rng), samples=1, apart=True, exposure=rng.uniform(0.45, 0.75))
    for _ in range(_VIEWS):
        x, y = rng.random(2) * site.size * 3 / 4
        light = replace(Light.random(rng, plan), elevation=np.radians(log_uniform(rng, 15, 75)))
        yield renderer.aerial(MapFrame(SIDE, SIDE, pixel * plan.scale, (x, y, 0.0)), light)


def _viewpoint(site: Site, rng: np.random.Generator, close: bool) -> tuple[Camera, Array, Mount]:
    """A window of a rover's camera, or a long lens aimed at a large rock. Returns the base's transform too."""
    height, rocks = site.plan.scale, site.rocks
    pose = site.frame(height / 10).random_poses(1, rng)[0]
    if close:
        on_map = ((rocks.centres[:, :2] > 0) & (rocks.centres[:, :2] < site.size)).all(axis=1)
        weights = rocks.axes[:, 0] ** 3 * on_map
        target = rng.choice(len(weights), p=weights / weights.sum())
        distance = height * log_uniform(rng, 0.8, 4.5)
        pose[:2] = rocks.centres[target, :2]
        pose = se2.compose(pose, np.array([-distance, 0, 0]))
        pitch = float(np.arctan2(height, distance))
        width = np.hypot(height, distance) / rocks.axes[target, 0]
        focal = float(np.clip(width * log_uniform(rng, 30, 170), 180, 1100))
        centre = SIDE * rng.uniform(0.2, 0.8, 2)
    elif max(site.plan.size) < 10:  # a small bed, seen from inside or over its wall
        distance = height * log_uniform(rng, 1.2, 3.6)
        pose[:2] = site.size / 2 + 0.85 * (pose[:2] - site.size / 2)
        pose = se2.compose(pose, np.array([-distance, 0, 0]))
        pitch, focal, centre = float(np.arctan2(height, distance)), log_uniform(rng, 300, 800), np.full(2, SIDE / 2)
    else:
        if site.plan.walled:  # mostly face into the bed, where the rocks are
            pose[2] = np.arctan2(*(site.size / 2 - pose[:2])[::-1]) + rng.normal(0, 0.7)
        pitch, focal = np.radians(rng.uniform(5, 28)), log_uniform(rng, 230, 520)
        horizon_row = rng.uniform(-50, 80) if rng.random() < 0.8 else rng.uniform(-250, -50)
        centre = np.array([SIDE / 2 + rng.uniform(-0.6, 0.6) * focal, horizon_row + focal * np.tan(pitch)])
    camera = Camera(SIDE, SIDE, focal, focal, centre[0], centre[1])
    return camera, site.terrain.stand(pose, 0.5 * height), Mount(height, pitch, roll=rng.normal(0, 0.04))
