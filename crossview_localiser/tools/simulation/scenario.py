"""A whole experiment: a site, its map, a rover and a drive."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from tqdm import tqdm

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se3
from crossview_localiser.geometry.camera import Camera, pixel_rays
from crossview_localiser.geometry.mount import Mount
from crossview_localiser.geometry.trajectory import Trajectory
from crossview_localiser.io.bag_writer import BASE, ODOM, write_bag
from crossview_localiser.io.calibration import write_calibration
from crossview_localiser.io.elevation import write_elevation
from crossview_localiser.io.files import write_atomically
from crossview_localiser.io.images import write_image
from crossview_localiser.io.maps import write_map
from crossview_localiser.io.trajectories import write_tum
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.maps.layers import Elevation
from crossview_localiser.tools.simulation import polarisation
from crossview_localiser.tools.simulation.canopy import Canopy
from crossview_localiser.tools.simulation.drive import TICKS, Drive, wander
from crossview_localiser.tools.simulation.look import Light, random_look, with_trails
from crossview_localiser.tools.simulation.plan import SitePlan
from crossview_localiser.tools.simulation.props import Props, rover
from crossview_localiser.tools.simulation.render import Picture, Renderer
from crossview_localiser.tools.simulation.site import Site, build_site
from crossview_localiser.tools.simulation.survey import Survey

TESTBED = SitePlan("moon", 0.55, (19 / 0.55, 11.4 / 0.55), 0.4, (0.06, 0.55), 1.7, 0.025, walled=True)
"""A bed the size of the one in Gonzalez et al."""
_TESTBED_ROUTE = np.array([[0.15, 0.2], [0.85, 0.2], [0.85, 0.8], [0.45, 0.6], [0.15, 0.8]])
_TRAIL_ROUTE = np.array([[0.08, 0.3], [0.28, 0.7], [0.48, 0.3], [0.7, 0.72], [0.93, 0.35]])
_OTHER_CAMERAS = {"rear": (np.pi, 0.7, 4), "left": (np.pi / 2, 0.85, 0), "right": (-np.pi / 2, 0.85, 7)}
MAP_PIXELS_A_HEIGHT = {"sandpit": 55, "moon": 36, "mars": 32, "trail": 8, "testbed": 36} | {
    **dict.fromkeys(("hills", "gravel", "slabs", "photo"), 32),
    **{"yard": 15, "street": 9, "orbit": 8, "pole": 20, "trampled": 60},
}


@dataclass(frozen=True, eq=False)
class Scenario:
    renderer: Renderer
    drive: Drive
    camera: Camera
    mount: Mount
    frame: MapFrame
    light: Light
    map_light: Light
    seed: int
    lamp: float = 0.0  # the testbed's lamp, from 0 to 1, which is on for its second and fourth legs
    polarised: bool = False
    survey: Survey = Survey()  # noqa: RUF009, as it is frozen
    surveyed: Site | None = None  # the site as the map has it, if it has changed since
    surveyed_canopy: Canopy | None = None
    body: Props | None = None  # in the base's frame
    delay: int = 0  # ticks by which the camera exposes after each whole second
    more_cameras: int = 0

    @classmethod
    def random(
        cls, kind: str, seed: int, seconds: float, plan: SitePlan | None = None, photographs: Sequence[Array] = ()
    ) -> "Scenario":
        """`kind` is one of `MAP_PIXELS_A_HEIGHT`; `photo` needs `photographs` of ground."""
        rng = np.random.default_rng([seed, 1])  # apart from every training seed
        plan = plan or (TESTBED if kind == "testbed" else SitePlan.random(rng, kind))
        site = build_site(plan, rng, photographs)
        route = {"testbed": _TESTBED_ROUTE, "trail": _TRAIL_ROUTE}.get(kind)
        drive = wander(site, seconds, rng, None if route is None else route * site.size)
        look = random_look(site, rng)
        if kind == "trail":
            look = with_trails(look, site, drive.planar[::TICKS, :2], rng)
        mount = Mount(plan.scale, pitch=np.radians(rng.uniform(10, 24)), x=plan.scale * rng.uniform(0, 0.4))
        camera = Camera.ideal(640, 360, np.radians(rng.uniform(78, 100)))
        frame = site.frame(float(f"{plan.scale / MAP_PIXELS_A_HEIGHT[kind]:.2g}"))
        map_light = replace(Light.random(rng, plan), elevation=np.radians(rng.uniform(35, 70)))
        scenario = cls(Renderer(site, look), drive, camera, mount, frame, Light.random(rng, plan), map_light, seed)
        return scenario._in_the_field(kind == "orbit", rng) if plan.landforms else scenario

    def _in_the_field(self, from_orbit: bool, rng: np.random.Generator) -> "Scenario":
        """An imperfect map, made before the newest tracks, and a rover that casts a shadow."""
        site = self.renderer.site
        return replace(
            self,
            renderer=replace(self.renderer, site=site.later(rng) if "tracks" in site.plan.landforms else site),
            surveyed=site,
            survey=Survey.random(rng, from_orbit),
            map_light=replace(self.map_light, elevation=self.map_light.elevation / (2.5 if site.plan.sun else 1)),
            body=rover(rng).placed(se3.from_planar(self.mount.planar), self.mount.height),
        )

    @property
    def cameras(self) -> dict[str, "Scenario"]:
        """By name, the drive as each camera has it. The others are lower and wider, and expose at other times."""
        found = {"camera": self}
        for name, (yaw, share, delay) in list(_OTHER_CAMERAS.items())[: self.more_cameras]:
            height, (x, y) = share * self.mount.height, 0.6 * self.mount.height * np.array([np.cos(yaw), np.sin(yaw)])
            mount = Mount(height, np.radians(20), 0.0, yaw, float(x), float(y))
            found[name] = replace(self, camera=Camera.ideal(512, 384, np.radians(100)), mount=mount, delay=delay)
        return found

    def without_repeats(self) -> "Scenario":
        """The soil's broad textures are tiles, whose copies are true look-alikes. Here one covers the site."""
        look, side = self.renderer.look, self.renderer.site.size.max()
        look = replace(look, texture_sizes=np.maximum(look.texture_sizes, (side, side, 0)))
        return replace(self, renderer=replace(self.renderer, look=look))

    def with_moved_shadows(self, metres: float, rng: np.random.Generator) -> "Scenario":
        canopy = Canopy.random(rng, self.mount.height)
        return replace(self, renderer=replace(self.renderer, canopy=canopy.moved(metres, rng)), surveyed_canopy=canopy)

    def with_panorama(self) -> "Scenario":
        return replace(self, camera=Camera.panorama(640, 320), mount=Mount(self.mount.height))

    def with_polarisation(self) -> "Scenario":
        """The mosaic has twice the pixels each way, which take the place of supersampling."""
        camera = self.camera.resized(2 * self.camera.width, 2 * self.camera.height)
        return replace(self, camera=camera, renderer=replace(self.renderer, samples=1), polarised=True)

    @cached_property
    def aerial(self) -> Picture:
        renderer = replace(
            self.renderer, site=self.surveyed or self.renderer.site, samples=2, canopy=self.surveyed_canopy
        )
        picture = renderer.aerial(self.frame, self.map_light, altitude=self.survey.altitude)
        return Picture(self.survey.degrade(picture.image, np.random.default_rng(self.seed)), picture.rock)

    @cached_property
    def elevation(self) -> Elevation:
        """As photogrammetry gives one: four map pixels a post, with errors of a sixth of a pixel."""
        frame, rng = self.frame.coarsened(4 * self.frame.resolution), np.random.default_rng(self.seed)
        uv = np.dstack(np.meshgrid(np.arange(frame.width), np.arange(frame.height)))
        heights = self.renderer.site.terrain.height(frame.to_xy(uv))
        return Elevation(heights + rng.normal(0, self.frame.resolution / 6, heights.shape), frame)

    @property
    def truth(self) -> Trajectory:
        return Trajectory(self.drive.stamps, self.drive.truth)

    def eye(self, tick: int) -> Array:
        return np.asarray(self.drive.truth[tick] @ self.mount.base_from_optical)

    def pictures(self) -> Iterator[tuple[int, Picture]]:
        """The camera's frames with their ticks. A polarisation camera's image is its raw mosaic."""
        rng, exposure = np.random.default_rng(self.seed), polarisation.AutoExposure()
        lamp = Light(self.light.azimuth + 2.2, np.radians(12), 0.03, 2.0 * self.lamp)
        for tick in range(self.delay, len(self.drive.stamps), TICKS):
            lit = [self.light, lamp] if self.lamp and self.leg(tick) % 2 else [self.light]
            lights = [replace(light, strength=light.strength * exposure.gain) for light in lit]
            body = self.body and self.body.placed(self.drive.truth[tick])
            picture = self.renderer.ground(self.camera, self.eye(tick), *lights, body=body)
            if self.polarised or self.lamp:
                exposure.meter(picture.image)
            if self.polarised:
                image = polarisation.mosaic(picture.image, pixel_rays(self.camera), self.eye(tick), lights, rng)
            else:
                noise = 1.5 * rng.standard_normal((*picture.rock.shape, 1), dtype=np.float32)
                image = (picture.image + noise + 0.5).clip(0, 255).astype(np.uint8)
            yield tick, Picture(image, picture.rock)

    def write(self, out: Path, storage: str = "mcap", images: str = "jpeg") -> None:
        """`bag/`, `map.yaml`, `camera.yaml`, `start.txt`, `truth/` with poses and masks, and maybe `dem.tif`."""
        drive, cameras = self.drive, self.cameras
        pictures = {name: each.pictures() for name, each in cameras.items()}
        with write_bag(out / "bag", storage) as bag:
            bag.mount(drive.stamps[0], self.mount, **{name: each.mount for name, each in list(cameras.items())[1:]})
            for tick, stamp in enumerate(tqdm(drive.stamps, "rendering", bar_format="{l_bar}{bar}| {remaining}")):
                bag.odometry(stamp, drive.odometry[tick], drive.velocities[tick])
                bag.transform(stamp, ODOM, BASE, se3.from_planar(drive.odometry[tick]))
                bag.imu(stamp, *drive.attitudes[tick])
                for name in (name for name, each in cameras.items() if tick % TICKS == each.delay):
                    picture = next(pictures[name])[1]
                    if self.camera.model != "equirectangular":
                        bag.camera_info(stamp, cameras[name].camera, name)
                    bag.image(stamp, picture.image, "raw" if self.polarised else images, name)
                    if cameras[name] is self:
                        write_image(out / "truth" / "masks" / f"{tick // TICKS:04d}.png", picture.mask)
        write_map(out / "map.yaml", self.aerial.image, self.frame)
        if self.surveyed:
            write_elevation(out / "dem.tif", self.elevation)
        write_image(out / "truth" / "map_rocks.png", self.aerial.mask)
        write_tum(out / "truth" / "poses.tum", self.truth)
        write_atomically(out / "start.txt", "{:.4f} {:.4f} {:.4f}\n".format(*drive.planar[0]))
        if self.camera.model != "equirectangular":
            write_calibration(out / "camera.yaml", self.camera)

    def leg(self, tick: int) -> int:
        """Which of the testbed's five legs a tick lies on."""
        corners = _TESTBED_ROUTE[1:] * self.renderer.site.size
        reached = np.linalg.norm(self.drive.truth[:, None, :2, 3] - corners, axis=-1).argmin(axis=0)
        return int((tick >= reached).sum())
