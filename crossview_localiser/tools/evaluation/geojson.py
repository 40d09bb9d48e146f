"""`track.geojson`: the smoothed track, the fixes and the gaps, in longitude and latitude on the map's own body."""

import json
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.io.geography import Geography
from crossview_localiser.smoothing.smoother import is_fix
from crossview_localiser.tools.evaluation.drive import Drive

Json = dict[str, Any]


def track_geojson(drive: Drive, geography: Geography) -> str:
    """GeoJSON means the Earth. Any other body is named in the `crs` member of its 2008 form, which GDAL reads."""
    collection: Json = {"type": "FeatureCollection"}
    if geography.geographic.to_epsg() != 4326:
        collection["crs"] = {"type": "name", "properties": {"name": geography.geographic.to_wkt()}}
    return json.dumps(collection | {"features": list(_features(drive))}, allow_nan=False) + "\n"


def _features(drive: Drive) -> Iterator[Json]:
    results, legs = drive.record.results, drive.smoothed.legs
    published, smoothed = (drive.degrees(poses)[:, ::-1].round(9) for poses in (drive.poses, drive.smoothed.poses))

    def feature(kind: str, frames: list[int], geometry: Json | None, **more: object) -> Json:
        start, end = drive.stamps[[frames[0], frames[-1]]].round(6).tolist()
        span = {"first_frame": frames[0], "last_frame": frames[-1], "start": start, "end": end}
        return {"type": "Feature", "properties": {"kind": kind, **span, **more}, "geometry": geometry}

    placed = np.flatnonzero(legs >= 0)
    for _, leg in groupby(placed.tolist(), legs.__getitem__):
        frames = sorted(leg, key=drive.stamps.__getitem__)
        yield feature("track", frames, _geometry(smoothed[frames], legs[frames]))
    for index, result in enumerate(results):
        if (pose := result.estimate.pose) and is_fix(result.estimate):
            point, sigma = _geometry(published[[index]], legs[[index]]), round(pose.sigma, 4)
            yield feature("fix", [index], point, camera=result.camera, sigma_m=sigma)
    for gap in drive.gaps:
        known = [index for index in gap.frames if legs[index] >= 0]
        last_seen = max(0, int(np.searchsorted(placed, gap.frames[0])) - 1)
        shown = known or placed[last_seen : last_seen + 1].tolist()
        geometry = _geometry(smoothed[shown], legs[shown]) if shown else None
        yield feature("gap", gap.frames, geometry, camera=gap.camera, reason=gap.reason, placed_frames=len(known))


def _geometry(points: Array, legs: Array) -> Json:
    """No line leads from one leg to another, or the long way round between the longitudes 180° and -180°."""
    breaks = np.flatnonzero((np.diff(legs) != 0) | (np.abs(np.diff(points[:, 0])) > 180)) + 1
    if lines := [part.tolist() for part in np.split(points, breaks) if len(part) > 1]:
        return {"type": "MultiLineString", "coordinates": lines}
    return {"type": "Point", "coordinates": points[0].tolist()}
