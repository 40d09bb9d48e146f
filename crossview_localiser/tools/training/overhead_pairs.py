"""Rendered pairs for the embedding per pixel: a view laid on the true ground, and the map of that ground."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import cv2
import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.camera import Camera, look_up
from crossview_localiser.geometry.mount import Mount
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.maps.layers import AerialMap
from crossview_localiser.measurement.birdseye import projection
from crossview_localiser.tools.simulation.canopy import Canopy
from crossview_localiser.tools.simulation.look import Light, random_look
from crossview_localiser.tools.simulation.noise import log_uniform
from crossview_localiser.tools.simulation.plan import SitePlan
from crossview_localiser.tools.simulation.props import rover
from crossview_localiser.tools.simulation.render import Renderer
from crossview_localiser.tools.simulation.site import Site, Terrain, build_site
from crossview_localiser.tools.simulation.survey import Survey
from crossview_localiser.tools.training.augment import recolour
from crossview_localiser.tools.training.render_cache import cached_renders
from crossview_localiser.tools.training.workers import seeded

SIDE, SHIFT = 64, 12  # pixels of the view, and how far either way its place in the map is unknown
PAIR = np.dtype(
    [
        ("ground", "u1", (SIDE, SIDE, 4)),
        ("aerial", "u1", (SIDE + 4 * SHIFT, SIDE + 4 * SHIFT, 4)),
        ("centre", "f4", 2),  # in pixels, ahead of the camera and to its left
        ("pixels_a_height", "f4"),
        ("focal", "f4"),
    ]
)
_SHARES = {
    "mars": 2, "moon": 1, "sandpit": 1, "hills": 3, "gravel": 2, "slabs": 4, "yard": 5, "street": 4, "orbit": 2,
    "pole": 7, "trampled": 1, "photo": 9,
}  # fmt: skip
_SITE, _VIEWS = 24.0, 5  # camera heights a side
_SAME_SUN = 0.2  # as when a drone flies just ahead of the rover
_SHADED, _FLOWN = 0.4, 0.08  # the shares of sites under tall things, and of views from the air


def overhead_pairs(count: int, seed: int, photographs: Sequence[Array]) -> Array:
    """(count,) of `PAIR`."""
    return cached_renders(partial(_pairs, seed, photographs), count, 100)


def _pairs(seed: int, photographs: Sequence[Array]) -> Iterator[Array]:
    kinds = [kind for kind, share in _SHARES.items() if photographs or kind != "photo" for _ in range(share)]

    def of_one_site(rng: np.random.Generator) -> list[Array]:
        kind = str(rng.choice(kinds))
        plan = replace(SitePlan.random(rng, kind), scale=1.0, size=(_SITE, _SITE), margin=3)
        return list(_site_pairs(build_site(plan, rng, photographs), kind, rng))

    return chain.from_iterable(seeded(of_one_site, seed, 5, *(int(photograph.sum()) for photograph in photographs)))


def _site_pairs(site: Site, kind: str, rng: np.random.Generator) -> Iterator[Array]:
    look = random_look(site, rng)
    if rng.random() < 0.5:  # ground of one colour, where there is little but the relief to go by
        look.textures[..., 0] *= (faded := log_uniform(rng, 0.15, 0.6))
        site.terrain.tint[:] *= faded if kind in ("pole", "hills", "orbit") else 1
    canopy = Canopy.random(rng, 1.0) if rng.random() < _SHADED else None
    renderer = Renderer(site, look, samples=1, exposure=rng.uniform(0.4, 0.65), canopy=canopy)
    sun = Light.random(rng, replace(site.plan, sun=(8, 35) if site.plan.sun else (22, 75)))
    frame = site.frame(1 / (log_uniform(rng, 22, 40) if kind not in ("orbit", "street") else log_uniform(rng, 13, 26)))
    aerial = renderer.aerial(frame, sun, altitude=Survey.random(rng).altitude).image
    pyramid = [(cv2.cvtColor(aerial, cv2.COLOR_RGB2RGBA), frame)]
    while frame.resolution < 1 / 7:
        picture, frame = AerialMap.from_image(*pyramid[-1]).coarsened(2 * frame.resolution)
        pyramid.append((picture, frame))
    if "tracks" in site.plan.landforms or rng.random() < 0.15:
        renderer = replace(renderer, site=site.later(rng))
    # A fit of the ground's shape knows nothing of its small bumps.
    terrain = site.terrain
    smooth = replace(terrain, heights=cv2.blur(terrain.heights, (int(0.4 / terrain.cell) * 2 + 1,) * 2))
    for _ in range(_VIEWS):
        pose = se2.compose(rng.uniform((7, 7, -np.pi), (_SITE - 7, _SITE - 7, np.pi)), np.array([-4.0, 0, 0]))
        light = sun if rng.random() < _SAME_SUN else Light.random(rng, site.plan)
        camera, mount = _camera(rng, panorama=rng.random() < (0.6 if kind == "street" else 0.06))
        base = terrain.stand(pose, 0.5)
        body = rover(rng).placed(base) if rng.random() < 0.6 and mount.height == 1 else None
        # Shadows that have moved only a little lie among the false places that a block has to refuse.
        renderer = replace(renderer, canopy=canopy and canopy.moved(log_uniform(rng, 0.12, 1.2), rng))
        eye = base @ mount.base_from_optical
        mips = projection.mip_chain(recolour(renderer.ground(camera, eye, light, body=body).image, rng))
        for level in [*pyramid, *pyramid[:2]]:
            pair = _cut(mips, camera, mount, eye, pose[2], smooth, level, rng)
            mapped = pair["aerial"][2 * SHIFT : -2 * SHIFT, 2 * SHIFT : -2 * SHIFT]
            if (np.minimum(pair["ground"], mapped)[..., 3] > 250).mean() > 0.2:
                yield pair


def _camera(rng: np.random.Generator, panorama: bool) -> tuple[Camera, Mount]:
    if panorama:
        return Camera.panorama(*[(512, 256), (640, 320)][rng.integers(2)]), Mount(1.0)
    if rng.random() < _FLOWN:
        return Camera.ideal(400, 300, rng.uniform(1.0, 1.6)), Mount(log_uniform(rng, 2, 7), rng.uniform(1.2, 1.65))
    if rng.random() < 0.2:
        return Camera.ideal(320, 320, rng.uniform(0.7, 1.2)), Mount(1.0, rng.uniform(0.25, 0.7), rng.normal(0, 0.1))
    return Camera.ideal(560, 316, rng.uniform(1.2, 1.75)), Mount(1.0, rng.uniform(0.2, 0.5), rng.normal(0, 0.03))


def _cut(
    mips: Array,
    camera: Camera,
    mount: Mount,
    eye: Array,
    yaw: float,
    terrain: Terrain,
    level: tuple[Array, MapFrame],
    rng: np.random.Generator,
) -> Array:
    picture, frame = level
    pixel, foot = frame.resolution, np.array([eye[0, 3], eye[1, 3], yaw])
    distance = min(0.8 / pixel + rng.uniform(20, 55), rng.uniform(6, 9) / pixel)
    if mount.height > 1:
        distance = rng.uniform(0, 0.4) * mount.height / pixel
    bearing = rng.uniform(-1, 1) * (np.pi if camera.model == "equirectangular" else 0.3 * camera.width / camera.fx)
    centre = distance * np.array([np.cos(bearing), np.sin(bearing)])
    xy = se2.apply(foot, projection.grid_points(centre, (SIDE, SIDE)) * pixel)
    directions = (np.dstack([xy, terrain.height(xy)]) - eye[:3, 3]) @ eye[:3, :3]
    ground = projection.project(mips, projection.lookup_table(camera, directions))
    wide = PAIR["aerial"].shape[0]
    uv = frame.to_uv(se2.apply(foot, projection.grid_points(centre, (wide, wide), 1) * pixel))
    aerial = look_up(picture, uv)
    aerial[..., :3] = cv2.remap(picture, uv.astype(np.float32), None, cv2.INTER_CUBIC)[..., :3]  # type: ignore[call-overload]
    return np.array((ground, aerial, centre, mount.height / pixel, camera.fx), PAIR)
