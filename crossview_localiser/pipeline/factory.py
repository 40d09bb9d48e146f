"""The parts that the settings ask for, made once and shared by the nodes and the command line."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError, needs_extra
from crossview_localiser.filtering.channel import Channel
from crossview_localiser.filtering.localiser import Localiser
from crossview_localiser.filtering.workers import Worker
from crossview_localiser.geometry.camera import Camera
from crossview_localiser.geometry.mount import Mount
from crossview_localiser.geometry.resizing import resize, shrink
from crossview_localiser.inference.model_folder import SHIPPED, ModelFolder
from crossview_localiser.inference.runtime import Runtime, open_runtime
from crossview_localiser.io.elevation import read_elevation
from crossview_localiser.io.geography import Geography, required
from crossview_localiser.io.images import to_rgb
from crossview_localiser.io.maps import read_map
from crossview_localiser.io.rock_maps import cached_rock_map, read_rock_map
from crossview_localiser.io.surveys import surface_model
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.maps.layers import AerialMap, Elevation, LaterRocks, RockMap, SiteMap
from crossview_localiser.maps.true_scale import at_true_scale
from crossview_localiser.measurement.birdseye.atlas import Atlas
from crossview_localiser.measurement.birdseye.features import BandPassEmbedder, Embedder, LearntEmbedder
from crossview_localiser.measurement.birdseye.likelihood import Birdseye
from crossview_localiser.measurement.birdseye.whole_view.likelihood import WholeView
from crossview_localiser.measurement.embedding import DualEncoder, Embedding
from crossview_localiser.measurement.landmarks.catalogue import outlines
from crossview_localiser.measurement.landmarks.likelihood import Landmarks
from crossview_localiser.measurement.measurement import Measurement
from crossview_localiser.measurement.sampling import Sampling
from crossview_localiser.segmentation.compact import CompactSegmenter
from crossview_localiser.segmentation.segmenter import Segmenter
from crossview_localiser.segmentation.tiles import segment_map
from crossview_localiser.sensors.gnss import Gnss
from crossview_localiser.sensors.health import is_blank
from crossview_localiser.sensors.view import View
from crossview_localiser.settings import Settings

_log = logging.getLogger(__name__)
_FINE_ENOUGH, _COARSEST = 0.1, 0.25  # map pixels in camera heights: for `auto` to use rocks, and to show any
_LARGE = 9_000_000  # pixels of a map that takes several seconds to segment


class Factory:
    """Each model is loaded when it is first needed."""

    def __init__(self, settings: Settings, is_live: bool = False) -> None:
        """A process that `is_live` shares its cores with the rest of a rover."""
        self.settings, self._is_live = settings, is_live

    @property
    def threads(self) -> int:
        """More than there are cores would only spin in each other's way."""
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return min(self.settings.threads, cores or 1)

    @cached_property
    def runtime(self) -> Runtime:
        return open_runtime(self.settings.runtime, self.threads)

    @cached_property
    def segmenter(self) -> Segmenter:
        settings = self.settings
        if settings.segmenter == "compact":
            return CompactSegmenter(Path(settings.compact.model or SHIPPED / "compact"), self.runtime)
        with needs_extra("foundation", f"segmenter={settings.segmenter}"):
            from crossview_localiser.segmentation import dinov2, llmdet_sam2, sam2
        if settings.segmenter == "dinov2":
            return dinov2.Dinov2Segmenter(
                settings.dinov2.backbone, Path(settings.dinov2.model or SHIPPED / "dinov2_head")
            )
        if settings.segmenter == "sam2_grid":
            return sam2.Sam2GridSegmenter(settings.sam2.model)
        return llmdet_sam2.LlmdetSam2Segmenter(settings.llmdet.model, settings.sam2.model)

    @cached_property
    def encoder(self) -> DualEncoder | None:
        if "embedding" not in self.settings.measurements:
            return None
        folder = ModelFolder.open(Path(self.settings.embedding.model or SHIPPED / "encoder"), "small", "transgeo")
        return DualEncoder(folder, self.runtime)

    @cached_property
    def embedder(self) -> Embedder | None:
        """`None` for the descriptors of a whole view."""
        settings = self.settings.birdseye
        if settings.descriptor == "learnt":
            # A run takes milliseconds, and on a busy machine a second thread would keep the first waiting for longer.
            runtime = open_runtime(self.settings.runtime, 1) if self._is_live else self.runtime
            return LearntEmbedder(ModelFolder.open(Path(settings.model or SHIPPED / "birdseye"), "dense"), runtime)
        return BandPassEmbedder() if settings.descriptor == "correlation" else None

    @property
    def needs_pictures(self) -> bool:
        """Whether a measurement looks at the camera's and the aerial image themselves."""
        return "birdseye" in self.settings.measurements or bool(self.encoder and self.encoder.takes_rgb)

    @property
    def needs_rocks(self) -> bool:
        return "landmarks" in self.settings.measurements or bool(self.encoder and not self.encoder.takes_rgb)

    def working_image(self, pixels: Array, source: int = 0) -> Array:
        """A decoded frame as the RGB, of bounded size, that every later stage sees."""
        camera = self.settings.of_camera(source)
        return shrink(to_rgb(pixels, camera.polarisation), camera.working_size)

    def mask(self, image: Array) -> Array:
        """The rocks of a working image. A frame that is all glare or all dark has none."""
        if not self.needs_rocks or is_blank(image):
            return np.zeros(image.shape[:2], bool)
        return self.segmenter.chances(image) > 0.5

    def rock_map(self, aerial: AerialMap, corrected: Path | None = None) -> RockMap:
        if corrected:
            return read_rock_map(corrected, aerial)

        def segment() -> RockMap:
            if not aerial.is_photograph:
                raise CrossviewError(
                    "the map has at most three grey levels, so it is an occupancy grid or a mask and not an aerial "
                    "photograph; if it shows rocks in white on black, also pass it as --map-rocks (map_rocks:=)"
                )
            return segment_map(aerial, self.segmenter)

        return cached_rock_map(aerial, self.segmenter.fingerprint, segment)

    def can_begin_without_rocks(self, aerial: AerialMap) -> bool:
        """Whether a map is so large that `birdseye` had better not wait for `landmarks`."""
        is_large = aerial.frame.width * aerial.frame.height > _LARGE
        return self.settings.measurement == "auto" and is_large and aerial.is_photograph

    def site(self, path: Path, rocks: Path | None = None, dem: Path | None = None, *, lazily: bool = False) -> SiteMap:
        """`lazily`, a large map is segmented only once a view needs its rocks. That changes no pose."""
        aerial = self.published(read_map(path))
        site = SiteMap(aerial.frame, None, aerial, self.elevation(dem, aerial.frame, path))
        if lazily and not rocks and self.can_begin_without_rocks(aerial):
            return replace(site, later_rocks=LaterRocks(aerial.frame, partial(self.rock_map, aerial)))
        return replace(site, rocks=self.rock_map(aerial, rocks)) if self.needs_rocks else site

    def published(self, aerial: AerialMap) -> AerialMap:
        """In the published frame, whose origin is the datum."""
        return replace(aerial, frame=aerial.frame.shifted(-np.array(self.settings.origin)))

    def elevation(self, dem: Path | None, frame: MapFrame, map_path: Path | None) -> Elevation | None:
        """The model that is named, or that of a survey's project, over a map in the published frame."""
        if not (dem := dem or (map_path and surface_model(map_path))):
            if not self.settings.two_d_mode:
                _log.warning("two_d_mode is false and there is no elevation model, so heights are unknown")
            return None
        origin = np.array(self.settings.origin)
        elevation = read_elevation(surface_model(dem) or dem, frame.shifted(origin), map_path)
        return replace(elevation, frame=elevation.frame.shifted(-origin))

    def hint_at(self, fix: Sequence[float], map_path: Path | None) -> list[float]:
        """A latitude and a longitude, and perhaps a yaw, as a hint in the published frame."""
        geography = required(Geography.of(map_path, self.settings.origin), "the initial fix")
        return [*geography.to_xy(np.array([fix[:2]]))[0].tolist(), *fix[2:]]

    def georeference(self, gnss: Gnss, frame: MapFrame, map_path: Path | None, has_fixes: bool) -> None:
        """Tell a rig how fixes and headings lie on the map, if it is to use any."""
        if has_fixes or self.settings.imu.absolute_heading:
            geography = Geography.of(map_path, self.settings.origin)
            middle = frame.to_xy(np.array([frame.width, frame.height]) / 2)
            gnss.use(required(geography, "the GNSS topic") if has_fixes else geography, middle)

    def measurements(self, site: SiteMap, camera_height: float, names: list[str] | None = None) -> list[Measurement]:
        """Those that were asked for, or with `auto` those that this map supports. The most general comes first."""
        settings, found = self.settings, list[Measurement]()
        if names is None:
            names = self._supported(site, camera_height) if settings.measurement == "auto" else settings.measurements
        if site.rocks and names != ["birdseye"] and site.frame.resolution > _COARSEST * camera_height:
            raise CrossviewError(
                f"the map's resolution of {site.frame.resolution:.3g} m is too coarse to show the rocks that a camera "
                f"{camera_height:.2f} m high sees: use a finer map, or measurement=auto"
            )
        sampling = Sampling(settings.min_particles, settings.max_particles, settings.random_seed)
        if "birdseye" in names and site.aerial and self.embedder:
            found.append(Birdseye(site.aerial, camera_height, self.embedder, site.elevation, self.threads))
        elif "birdseye" in names and site.aerial:
            found.append(WholeView(site.aerial, camera_height, settings.birdseye.descriptor, site.elevation, sampling))
        if "landmarks" in names and (rocks := site.rocks or site.later_rocks):
            found.append(Landmarks(rocks, camera_height, site.elevation, sampling, self.threads))
        if self.encoder:
            base = settings.embedding.log10_base
            found.append(Embedding(self.encoder, site, camera_height, base and base * np.log(10), sampling))
        return found

    @staticmethod
    def _supported(site: SiteMap, camera_height: float) -> list[str]:
        names = ["birdseye"] if site.aerial and site.aerial.is_photograph else []
        if (site.rocks or site.later_rocks) and (site.frame.resolution <= _FINE_ENOUGH * camera_height or not names):
            names.insert(0, "landmarks")
        _log.info(
            "measurement auto: %s, for a camera %.3g map pixels high",
            " and ".join(names),
            camera_height / site.frame.resolution,
        )
        return names

    def prepare(self, path: Path) -> None:
        """Cache a map's rocks, their outlines, and its embedding at each level that a camera may use."""
        site = at_true_scale(self.site(path))
        if site.rocks:
            outlines(site.rocks)
        if site.aerial and "birdseye" in self.settings.measurements and self.embedder:
            Atlas(site.aerial, self.embedder, [2**power for power in range(7)]).prepare()

    def warm_up(self) -> None:
        """Load the models and compile the kernels on a toy site, so that the first real frame is not late."""
        rng, frame = np.random.default_rng(0), MapFrame(160, 160, 0.05)
        rock, image = resize(rng.random((20, 20)) > 0.9, 160, 160), rng.integers(0, 255, (160, 160, 3), np.uint8)
        site = SiteMap(frame, RockMap.from_mask(rock, frame), AerialMap.from_image(image, frame))
        if self.encoder is None or self.encoder.is_small:
            channel = Channel(self.settings, self.measurements(site, 1.0, self.settings.measurements), 1.0)
            localiser = Localiser(self.settings.changed({"belief.eager_laps": 0}), frame, {0: channel})
            localiser.start(localiser.hint((2.0, 4.0, 0.0)))
            localiser.step(View(0.0, rock, Camera.ideal(160, 160, 1.5), Mount(1.0, 0.5), image=image))

    def channel(self, site: SiteMap, camera_height: float) -> Channel:
        return Channel(self.settings, self.measurements(site, camera_height), camera_height)

    def localiser(
        self, site: SiteMap, camera_height: float, source: int = 0, worker: Worker | None = None
    ) -> Localiser:
        return Localiser(self.settings, site.frame, {source: self.channel(site, camera_height)}, worker)
