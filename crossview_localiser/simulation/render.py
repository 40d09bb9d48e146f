"""Ground and aerial pictures of a site, each with its true rock mask."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry.camera import Camera, pixel_rays
from crossview_localiser.geometry.map_frame import MapFrame
from crossview_localiser.simulation import raycast
from crossview_localiser.simulation.look import Light, Look
from crossview_localiser.simulation.site import Site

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
    """Casts `samples` x `samples` rays a pixel. Lights add; without any, only the mask is made."""

    site: Site
    look: Look
    samples: int = 2

    def ground(self, camera: Camera, map_from_optical: Array, *lights: Light) -> Picture:
        fine = camera.resized(camera.width * self.samples, camera.height * self.samples)
        rays = cv2.transform(pixel_rays(fine), map_from_optical[:3, :3]).astype(float)
        origins = np.empty_like(rays)
        origins[:] = map_from_optical[:3, 3]
        return self._cast(origins, rays, lights, pixel_angle=1 / fine.fx)

    def aerial(self, frame: MapFrame, *lights: Light) -> Picture:
        """An orthophoto."""
        bands = []
        for top in range(0, frame.height, _AERIAL_BAND):
            rows = min(_AERIAL_BAND, frame.height - top)
            u, v = ((np.arange(n * self.samples) + 0.5) / self.samples - 0.5 for n in (frame.width, rows))
            xy = frame.to_xy(np.stack(np.meshgrid(u, v + top), axis=-1))
            altitude = self.site.terrain.grid[..., 0].max() + 2 * self.site.plan.scale
            origins = np.dstack([xy, np.full(xy.shape[:2], altitude)])
            rays = np.zeros_like(origins)
            rays[..., 2] = -1
            bands.append(self._cast(origins, rays, lights, pixel_size=frame.resolution / self.samples))
        return Picture(np.vstack([band.image for band in bands]), np.vstack([band.rock for band in bands]))

    @cached_property
    def _rocks(self) -> Array:
        """The rocks packed as the kernels read them."""
        rocks = self.site.rocks
        into_ball = rocks.turns.transpose(0, 2, 1) / rocks.axes[..., None]
        facets = rocks.facets.reshape(-1, 4 * rocks.facets.shape[1])
        columns = [rocks.centres, rocks.axes.max(axis=1), into_ball.reshape(-1, 9), self.look.materials, facets]
        return np.column_stack(columns)

    def _cast(
        self, origins: Array, rays: Array, lights: Sequence[Light], pixel_angle: float = 0, pixel_size: float = 0
    ) -> Picture:
        site, terrain = self.site, self.site.terrain
        bounds = np.array([0, 0, *site.size] if site.plan.walled else [-np.inf, -np.inf, np.inf, np.inf])
        depth = raycast.hit_soil(terrain.grid, terrain.cell, bounds, _FAR * site.plan.scale, origins, rays)
        hits = raycast.hit_rocks(self._rocks, self.look.grain, origins, rays, depth)
        rock = self._bin((hits >= 0) * np.float32(1))
        if not lights:
            return Picture(np.zeros((*rock.shape, 3), np.uint8), rock)
        depth[hits == raycast.SKY] = 0
        points = origins + rays * depth[..., None]
        image = self._bin(self._shade(points, rays, hits, pixel_size + pixel_angle * depth, lights))
        if self.look.grey:
            image = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
        return Picture(image, rock)

    def _shade(self, points: Array, rays: Array, hits: Array, footprints: Array, lights: Sequence[Light]) -> Array:
        look, terrain = self.look, self.site.terrain
        reached = [
            raycast.sunlit(self._rocks, look.grain, terrain.grid, terrain.cell, tuple(light.direction), points, hits)
            for light in lights
        ]
        soil, rock, sky = (np.flatnonzero(kind) for kind in (hits == raycast.SOIL, hits >= 0, hits == raycast.SKY))
        points, rays, footprints = points.reshape(-1, 3), rays.reshape(-1, 3), footprints.ravel()
        image = np.empty(points.shape, np.float32)

        def brightness(where: Array, normals: Array) -> Array:
            total = np.zeros(len(where))
            for light, lit in zip(lights, reached, strict=True):
                # Exposure follows the sun's height, as a camera's would.
                direct = (normals @ light.direction).clip(0) * lit.ravel()[where] / (0.25 + 0.75 * light.direction[2])
                skylight = light.ambient * (0.7 + 0.3 * normals[:, 2])
                total += light.strength * (skylight + (1 - light.ambient) * direct) ** 0.8
            return total[:, None]

        grazing = footprints[soil] / np.sqrt(np.abs(rays[soil, 2]) + 0.03)
        albedo, normals = raycast.shade_soil(
            terrain.grid, terrain.cell, look.textures, look.texture_sizes, points[soil], grazing
        )
        image[soil] = look.palette[0] * np.exp(albedo[:, None] * look.palette[1]) * brightness(soil, normals)

        which = hits.ravel()[rock]
        albedo, normals = raycast.shade_rocks(self._rocks, look.grain, which, points[rock], footprints[rock])
        stone = self._rocks[which, raycast.COLOUR : raycast.COLOUR + 3] * np.exp(albedo)[:, None]
        dust = (self._rocks[which, raycast.DUST] * normals[:, 2].clip(0) ** 3)[:, None]
        image[rock] = (stone * (1 - dust) + look.palette[0] * dust) * brightness(rock, normals)

        up, bearing = rays[sky, 2:].clip(0, 0.5) * 2, np.arctan2(rays[sky, 1:2], rays[sky, :1])
        pleats = 1 + look.folds * np.sin(41 * bearing + 3 * np.sin(17 * bearing + up))
        image[sky] = np.nan_to_num((look.palette[2] * (1 - up) + look.palette[3] * up) * pleats)
        return image.reshape(*hits.shape, 3)

    def _bin(self, fine: Array) -> Array:
        shrink = 1 / self.samples
        coarse = cv2.resize(fine.clip(0, 1), None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
        return (coarse * 255 + 0.5).astype(np.uint8)
