"""Ground and aerial pictures of a site, each with its true rock mask."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry.camera import Camera, pixel_rays
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.tools.simulation import raycast
from crossview_localiser.tools.simulation.canopy import Canopy
from crossview_localiser.tools.simulation.look import Light, Look, mip_chain
from crossview_localiser.tools.simulation.props import Props
from crossview_localiser.tools.simulation.site import Site

_FAR = 90.0  # camera heights
_AERIAL_BAND = 256  # rows cast at once, which bounds the memory that a large map takes


@dataclass(frozen=True, eq=False)
class Picture:
    """uint8 RGB (height, width, 3), and the share (0 to 255) of each pixel that is rock."""

    image: Array
    rock: Array

    @property
    def mask(self) -> Array:
        return self.rock > 127


@dataclass(frozen=True, eq=False)
class Renderer:
    """Casts `samples` x `samples` rays a pixel. Lights add; without any, only the mask is made.

    With `apart`, a mask leaves a line of ground between rocks that touch or hide each other.
    With an `exposure`, the brighter fifth of the ground in each picture starts at that share of white.
    """

    site: Site
    look: Look
    samples: int = 2
    apart: bool = False
    exposure: float | None = None
    canopy: Canopy | None = None

    def ground(self, camera: Camera, map_from_optical: Array, *lights: Light, body: Props | None = None) -> Picture:
        fine = camera.resized(camera.width * self.samples, camera.height * self.samples)
        rays = cv2.transform(pixel_rays(fine), map_from_optical[:3, :3]).astype(float)
        origins = np.empty_like(rays)
        origins[:] = map_from_optical[:3, 3]
        solids = np.vstack([self._solids, body.solids.packed(body.materials)]) if body else self._solids
        return self._cast(solids, origins, rays, lights, pixel_angle=1 / fine.fx)

    def aerial(self, frame: MapFrame, *lights: Light, altitude: float = np.inf) -> Picture:
        """An orthophoto, true on the ground itself, from `altitude` map widths above its middle."""
        bands, terrain = [], self.site.terrain
        middle, above = frame.to_xy(np.array([frame.width, frame.height]) / 2), 8 * self.site.plan.scale
        for top in range(0, frame.height, _AERIAL_BAND):
            rows = min(_AERIAL_BAND, frame.height - top)
            u, v = ((np.arange(n * self.samples) + 0.5) / self.samples - 0.5 for n in (frame.width, rows))
            xy = frame.to_xy(np.stack(np.meshgrid(u, v + top), axis=-1))
            rays = np.dstack([(xy - middle) / (altitude * frame.size.max()), np.full(xy.shape[:2], -1.0)])
            origins = np.dstack([xy, terrain.height(xy)]) - above * rays
            rays /= np.sqrt(np.einsum("...i,...i", rays, rays))[..., None]
            depth, pixel = above / -rays[..., 2], frame.resolution / self.samples
            bands.append(self._cast(self._solids, origins, rays, lights, depth, pixel_size=pixel))
        return Picture(np.vstack([band.image for band in bands]), np.vstack([band.rock for band in bands]))

    @cached_property
    def _solids(self) -> Array:
        """The rocks, then the props."""
        props = [each.solids.packed(each.materials) for each in self.site.props]
        return np.vstack([self.site.rocks.packed(self.look.materials), *props])

    @cached_property
    def _cover(self) -> Array:
        terrain = self.site.terrain
        return mip_chain(terrain.tint, terrain.heights / terrain.cell)

    def _soil_depth(self, origins: Array, rays: Array) -> Array:
        site, terrain = self.site, self.site.terrain
        bounds = np.array([0, 0, *site.size] if site.plan.walled else [-np.inf, -np.inf, np.inf, np.inf])
        steep, far = 0.35 if site.plan.landforms else 0.12, _FAR * site.plan.scale
        return raycast.hit_soil(terrain.heights[..., None], terrain.cell, steep, bounds, far, origins, rays)

    def _cast(
        self,
        solids: Array,
        origins: Array,
        rays: Array,
        lights: Sequence[Light],
        depth: Array | None = None,
        pixel_angle: float = 0,
        pixel_size: float = 0,
    ) -> Picture:
        """`depth` is the distance to the soil, where that is known already."""
        depth = self._soil_depth(origins, rays) if depth is None else depth
        hits = raycast.hit_rocks(solids, self.look.grain, origins, rays, depth)
        rock = self._bin(self._rock_pixels(hits))
        if not lights:
            return Picture(np.zeros((*rock.shape, 3), np.uint8), rock)
        depth[hits == raycast.SKY] = 0
        points = origins + rays * depth[..., None]
        image = self._bin(self._shade(solids, points, rays, hits, pixel_size + pixel_angle * depth, lights))
        if self.look.grey:
            image = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
        return Picture(image, rock)

    def _rock_pixels(self, hits: Array) -> Array:
        rock = (hits >= 0) & (hits < len(self.site.rocks.centres))
        if self.apart:
            window = np.ones((self.samples + 1, self.samples + 1), np.uint8)
            highest, lowest = (np.where(rock, sign * hits, -np.inf).astype(np.float32) for sign in (1, -1))
            rock &= cv2.dilate(highest, window) == -cv2.dilate(lowest, window)
        return np.asarray(rock * np.float32(1))

    def _shade(
        self, solids: Array, points: Array, rays: Array, hits: Array, footprints: Array, lights: Sequence[Light]
    ) -> Array:
        look, terrain, grid = self.look, self.site.terrain, self.site.terrain.heights[..., None]
        # A lamp stands at the bed's edge, and what is behind it casts no shadow.
        half = self.site.size / 2
        inside = np.asarray((np.abs(solids[:, :2] - half) < half + 0.1 * self.site.plan.scale).all(axis=1))
        reached = [
            raycast.sunlit(
                solids, inside | (not light.pool), look.grain, grid, terrain.cell, tuple(light.direction), points, hits
            )
            for light in lights
        ]
        soil, rock, sky = (np.flatnonzero(kind) for kind in (hits == raycast.SOIL, hits >= 0, hits == raycast.SKY))
        points, rays, footprints = points.reshape(-1, 3), rays.reshape(-1, 3), footprints.ravel()
        image = np.empty(points.shape, np.float32)

        def brightness(where: Array, normals: Array) -> Array:
            total = np.zeros(len(where))
            hidden, of_sky = (self.canopy.over(points[where]), self.canopy.sky) if self.canopy else (0.0, 0.0)
            for light, lit in zip(lights, reached, strict=True):
                # Exposure follows the sun's height, as a camera's would.
                direct = (normals @ light.direction).clip(0) * lit.ravel()[where] / (0.25 + 0.75 * light.direction[2])
                if light.pool:
                    direct *= np.exp(-0.5 * np.square((points[where, :2] - light.pool[:2]) / light.pool[2]).sum(axis=1))
                skylight = light.ambient * (0.7 + 0.3 * normals[:, 2]) * (1 - of_sky * hidden)
                total += light.strength * (skylight + (1 - light.ambient) * (1 - hidden) * direct) ** 0.8
            return total[:, None]

        grazing = footprints[soil] / np.sqrt(np.abs(rays[soil, 2]) + 0.03)
        albedo, tint, normals = raycast.shade_soil(
            self._cover, terrain.cell, look.textures, look.texture_sizes, points[soil], grazing
        )
        image[soil] = look.palette[0] * np.exp(tint + albedo[:, None] * look.palette[1]) * brightness(soil, normals)

        which = hits.ravel()[rock]
        albedo, normals = raycast.shade_rocks(solids, look.grain, which, points[rock], footprints[rock])
        stone = solids[which, raycast.COLOUR : raycast.COLOUR + 3] * np.exp(albedo)[:, None]
        dust = (solids[which, raycast.DUST] * normals[:, 2].clip(0) ** 3)[:, None]
        image[rock] = (stone * (1 - dust) + look.palette[0] * dust) * brightness(rock, normals)

        up, bearing = rays[sky, 2:].clip(0, 0.5) * 2, np.arctan2(rays[sky, 1:2], rays[sky, :1])
        pleats = 1 + look.folds * np.sin(41 * bearing + 3 * np.sin(17 * bearing + up))
        image[sky] = np.nan_to_num((look.palette[2] * (1 - up) + look.palette[3] * up) * pleats)
        if self.exposure and len(soil):
            image *= min(self.exposure / (np.quantile(image[soil[::7], 1], 0.8) + 1e-6), 12)
        return image.reshape(*hits.shape, 3)

    def _bin(self, fine: Array) -> Array:
        shrink = 1 / self.samples
        coarse = cv2.resize(fine.clip(0, 1), None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
        return (coarse * 255 + 0.5).astype(np.uint8)
