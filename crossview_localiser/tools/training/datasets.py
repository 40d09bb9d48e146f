"""Ground and aerial pairs from the simulator, or from a recorded drive with its truth."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry import se2, se3
from crossview_localiser.geometry.camera import Camera
from crossview_localiser.geometry.patch_geometry import PatchGeometry
from crossview_localiser.geometry.trajectory import Trajectory
from crossview_localiser.io.bags import Bag
from crossview_localiser.io.maps import read_map
from crossview_localiser.io.pairs import Pair
from crossview_localiser.io.trajectories import read_trajectory
from crossview_localiser.maps.layers import AerialMap, RockMap, SiteMap
from crossview_localiser.maps.true_scale import at_true_scale
from crossview_localiser.measurement.patches import PatchSampler, ground_patch
from crossview_localiser.pipeline.factory import Factory
from crossview_localiser.pipeline.replay import views
from crossview_localiser.segmentation.tiles import segment_map
from crossview_localiser.sensors.recording import Recording
from crossview_localiser.sensors.topics import Topics
from crossview_localiser.sensors.view import View
from crossview_localiser.tools.simulation.look import Light
from crossview_localiser.tools.simulation.scenario import Scenario

_SUN = (40.0, 60.0)  # degrees of elevation, as in the paper
_LEAST_MOVE = 0.3  # camera heights between the pairs of a recording


class _Cutter:
    def __init__(self, aerial: AerialMap, rocks: RockMap, geometry: PatchGeometry, camera_height: float) -> None:
        self._geometry = geometry
        self._rgb, self._mask = (PatchSampler.of(layer, geometry, camera_height) for layer in (aerial, rocks))

    def pair(self, view: View, base: Array) -> Pair:
        assert view.image is not None
        camera = se2.compose(base, view.viewpoint)[None]
        rgb = ground_patch(view, view.image, self._geometry), self._rgb(camera)[0]
        return Pair(rgb, (ground_patch(view, view.mask, self._geometry), self._mask(camera)[0]))


def simulated_pairs(
    kind: str, seed: int, count: int, geometry: PatchGeometry, factory: Factory | None, width: int = 512
) -> Iterator[Pair]:
    """Random poses of one scene, each under a sun of its own. Masks are the segmenter's of `factory`, or true."""
    scenario, rng = Scenario.random(kind, seed, 1), np.random.default_rng([seed, 2])
    site, mount, frame = scenario.renderer.site, scenario.mount, scenario.frame
    renderer, camera = replace(scenario.renderer, samples=1), Camera.ideal(width, width * 9 // 16, np.pi / 2)

    def sun() -> Light:
        return replace(Light.random(rng, site.plan), elevation=np.radians(rng.uniform(*_SUN)))

    picture = scenario.renderer.aerial(frame, sun())
    aerial, rocks = AerialMap.from_image(picture.image, frame), RockMap.from_mask(picture.mask, frame)
    if factory:
        rocks = segment_map(aerial, factory.segmenter, progress=False)
    cutter, made = _Cutter(aerial, rocks, geometry, mount.height), 0
    while made < count:
        pose = frame.random_poses(1, rng)[0]
        # A rover is not inside a rock, and a view of nothing but the bed's wall says nothing.
        ahead = se2.apply(pose, np.array([5 * mount.height, 0]))
        room = np.hypot(*(site.rocks.centres[:, :2] - se2.compose(pose, mount.planar)[:2]).T) - site.rocks.axes[:, 0]
        if (ahead > 0).all() and (ahead < site.size).all() and not (room < 0).any():
            seen = renderer.ground(camera, site.terrain.stand(pose, mount.height / 2) @ mount.base_from_optical, sun())
            mask = factory.segmenter.chances(seen.image) > 0.5 if factory else seen.mask
            yield cutter.pair(View(0.0, mask, camera, mount, image=seen.image), pose)
            made += 1


def recorded_scenes(
    drives: list[list[Path]], topics: Topics, geometry: PatchGeometry, factory: Factory
) -> dict[str, Iterator[Pair]]:
    """The pairs of drives given as bag, map and truth, by map."""

    def pairs(site: Path) -> Iterator[Pair]:
        aerial = read_map(site)
        for path, _, truth in (drive for drive in drives if drive[1].resolve() == site.resolve()):
            with Bag(path) as bag:
                recording = Recording(bag, factory.settings, topics)
                found = 0
                for pair in _recorded_pairs(recording, read_trajectory(truth), aerial, geometry, factory):
                    found += 1
                    yield pair
            if not found:
                raise CrossviewError(f"the truth {truth} covers none of the frames of {path}")

    return {str(site): pairs(site) for site in {drive[1].resolve(): drive[1] for drive in drives}.values()}


def _recorded_pairs(
    recording: Recording, truth: Trajectory, aerial: AerialMap, geometry: PatchGeometry, factory: Factory
) -> Iterator[Pair]:
    """One pair for each frame that has a true pose and has moved on from the last."""
    cutter, last, stretch = None, np.array([np.inf, np.inf, 0]), aerial.frame.to_ground
    site = at_true_scale(SiteMap(aerial.frame, factory.rock_map(aerial), aerial))
    assert site.aerial
    assert site.rocks
    for _, view in views(recording, factory):
        if isinstance(view, str):
            continue
        rigid, covered = truth.at(np.array([view.stamp]))
        pose = stretch.poses(se3.to_planar(rigid[0])) if stretch else se3.to_planar(rigid[0])
        if covered[0] and (
            np.hypot(*(pose - last)[:2]) > _LEAST_MOVE * view.mount.height or np.cos(pose[2] - last[2]) < 0.98
        ):
            cutter, last = cutter or _Cutter(site.aerial, site.rocks, geometry, view.mount.height), pose
            yield cutter.pair(view, pose)
