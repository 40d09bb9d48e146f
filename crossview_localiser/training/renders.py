"""The simulator's pictures as a training set for segmenters."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
from tqdm import tqdm

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.camera import Camera
from crossview_localiser.geometry.map_frame import MapFrame
from crossview_localiser.geometry.mount import Mount
from crossview_localiser.io.files import cache_folder
from crossview_localiser.simulation.look import Light, random_look
from crossview_localiser.simulation.noise import log_uniform
from crossview_localiser.simulation.render import Picture, Renderer
from crossview_localiser.simulation.site import KINDS, Site, SitePlan, build_site

SIDE = 224
_GROUND_VIEWS = ("drive", "close", "drive", "drive", "close", "drive")  # a navigation camera's, and close-ups


def is_aerial(index: int) -> bool:
    """Sites take turns to be seen from the ground and from above."""
    return index // len(_GROUND_VIEWS) % 2 == 1


def rendered_set(count: int, seed: int) -> Array:
    """(count, SIDE, SIDE, 4) uint8 of RGB and rock share, rendered once and then kept in the cache."""
    # The first sites' pictures stand for the simulator's version.
    version = hashlib.sha256(b"".join(p.image.tobytes() for p in islice(_pictures(seed), 2 * len(_GROUND_VIEWS))))
    path = cache_folder("renders") / f"{count}-{version.hexdigest()[:16]}.npy"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}.partial")
        store = np.lib.format.open_memmap(partial, "w+", np.uint8, (count, SIDE, SIDE, 4))
        for index, picture in zip(tqdm(range(count), desc="rendering"), _pictures(seed), strict=False):
            store[index] = np.dstack([picture.image, picture.rock])
        store.flush()
        partial.replace(path)
    return np.asarray(np.load(path, mmap_mode="r"))


def _pictures(seed: int) -> Iterator[Picture]:
    rng = np.random.default_rng(seed)
    while True:
        yield from _from_the_ground(rng)
        yield from _from_above(rng)


def _from_the_ground(rng: np.random.Generator) -> Iterator[Picture]:
    plan = _random_plan(rng)
    # Small and crowded: a picture teaches in proportion to the rocks in it.
    size, density = (min(plan.size[0], 28), min(plan.size[1], 22)), min(plan.density * log_uniform(rng, 1, 6), 5)
    site = build_site(replace(plan, size=size, density=density, size_decay=plan.size_decay - rng.uniform(0, 0.5)), rng)
    renderer = Renderer(site, random_look(site, rng))
    for view in _GROUND_VIEWS:
        yield renderer.ground(*_viewpoint(site, rng, close=view == "close"), Light.random(rng, plan.kind))


def _from_above(rng: np.random.Generator) -> Iterator[Picture]:
    """At about twice a map's usual resolution, which is how maps are segmented."""
    plan = _random_plan(rng)
    pixel = plan.radii[0] / log_uniform(rng, 1.6, 9)
    density = log_uniform(rng, 0.003, 0.012) / plan.radii[0] ** 2
    site = build_site(replace(plan, size=(3 * SIDE * pixel,) * 2, density=density, walled=True), rng)
    renderer = Renderer(site, random_look(site, rng), samples=1)
    for _ in _GROUND_VIEWS:
        x, y = rng.random(2) * site.size * 2 / 3
        light = replace(Light.random(rng, plan.kind), elevation=np.radians(log_uniform(rng, 17, 75)))
        yield renderer.aerial(MapFrame(SIDE, SIDE, pixel * plan.scale, (x, y, 0.0)), light)


def _random_plan(rng: np.random.Generator) -> SitePlan:
    return SitePlan.random(rng, str(rng.choice(KINDS, p=[0.45, 0.3, 0.25])))


def _viewpoint(site: Site, rng: np.random.Generator, close: bool) -> tuple[Camera, Array]:
    """A window of a wide camera around the horizon, or a long lens aimed at a large rock."""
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
    else:
        if site.plan.walled:  # mostly face into the bed, where the rocks are
            pose[2] = np.arctan2(*(site.size / 2 - pose[:2])[::-1]) + rng.normal(0, 0.7)
        pitch, focal = np.radians(rng.uniform(5, 28)), log_uniform(rng, 230, 520)
        horizon_row = rng.uniform(-50, 80)
        centre = np.array([SIDE / 2 + rng.uniform(-0.6, 0.6) * focal, horizon_row + focal * np.tan(pitch)])
    camera = Camera(SIDE, SIDE, focal, focal, centre[0], centre[1])
    mount = Mount(height, pitch, roll=rng.normal(0, 0.03))
    return camera, site.terrain.stand(pose, 0.5 * height) @ mount.base_from_optical
