"""The TF tree, read straight from `TFMessage`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.sensors.timeline import Timeline, seconds

_FOOTPRINT = "footprint"


def pose_values(position: Any, orientation: Any) -> Array | None:
    """x, y, z and a quaternion from a message's fields; `None` unless they make a pose."""
    values = np.array([position.x, position.y, position.z, orientation.x, orientation.y, orientation.z, orientation.w])
    return values if np.isfinite(values).all() and values[3:] @ values[3:] > 0.25 else None


def edges(message: Any) -> Iterator[tuple[str, str, float, Array]]:
    """The parent, child, stamp and values of each valid transform of a `TFMessage`."""
    for each in message.transforms:
        if (values := pose_values(each.transform.translation, each.transform.rotation)) is not None:
            yield each.header.frame_id.lstrip("/"), each.child_frame_id.lstrip("/"), seconds(each.header.stamp), values


def to_matrix(values: Array) -> Array:
    """Written out, as it runs for every edge of every look-up."""
    x, y, z, i, j, k, w = values.tolist()
    s = 2 / (i * i + j * j + k * k + w * w)
    return np.array(
        [
            [1 - s * (j * j + k * k), s * (i * j - k * w), s * (i * k + j * w), x],
            [s * (i * j + k * w), 1 - s * (i * i + k * k), s * (j * k - i * w), y],
            [s * (i * k - j * w), s * (j * k + i * w), 1 - s * (i * i + j * j), z],
            [0, 0, 0, 1],
        ]
    )


def to_planar(values: Array) -> Array:
    x, y, _, i, j, k, w = values.tolist()
    return np.array([x, y, np.arctan2(2 * (w * k + i * j), w * w + i * i - j * j - k * k)])


class TransformTree:
    def __init__(self) -> None:
        self._edges: dict[str, tuple[str, Array | Timeline[Array]]] = {}

    def add(self, parent: str, child: str, stamp: float | None, values: Array) -> None:
        """A stamp of `None` makes the transform static."""
        if stamp is None:
            self._edges[child] = parent, values
            return
        known, timeline = self._edges.get(child, ("", None))
        if known != parent or not isinstance(timeline, Timeline):
            timeline = Timeline()
            self._edges[child] = parent, timeline
        if timeline.admit(stamp):
            timeline.append(stamp, values)

    @property
    def frames(self) -> set[str]:
        return {*self._edges, *(parent for parent, _ in self._edges.values())}

    def root(self, frame: str) -> str:
        return self._ancestry(frame)[-1]

    def footprint(self, base: str) -> str | None:
        """The frame on the ground below `base`, under whatever prefix: of several rovers', the nearest in the tree."""
        chains = {name: self._chains(name, base) for name in self.frames if _FOOTPRINT in name}
        return min(((len(found[0] + found[1]), name) for name, found in chains.items() if found), default=(0, None))[1]

    def carries(self, ancestor: str, frame: str) -> bool:
        """Whether `frame` travels in `ancestor`. Above its own footprint it only sways."""
        edges = [self._edges[child] for chain in self._chains(ancestor, frame) or () for child in chain]
        return any(isinstance(edge, Timeline) and _FOOTPRINT not in parent for parent, edge in edges)

    def is_behind(self, target: str, source: str, stamp: float) -> bool:
        edges = [self._edges[child][1] for chain in self._chains(target, source) or () for child in chain]
        return any(isinstance(edge, Timeline) and edge.is_behind(stamp) for edge in edges)

    def lookup(self, target: str, source: str, stamp: float) -> Array | None:
        """`target_from_source` (4, 4). A joint that has stopped reporting is taken to have stayed put."""
        chains = self._chains(target, source)
        if chains is None:
            return None
        ends = [np.eye(4), np.eye(4)]
        for side, chain in enumerate(chains):
            for child in chain:
                ends[side] = to_matrix(self._at(self._edges[child][1], stamp)) @ ends[side]
        return np.asarray(np.linalg.solve(*ends)) if chains[0] else ends[1]

    def _chains(self, target: str, source: str) -> tuple[list[str], list[str]] | None:
        """The frames from each of the two up to, but without, their common ancestor."""
        lines = self._ancestry(target), self._ancestry(source)
        common = next((frame for frame in lines[0] if frame in lines[1]), None)
        return None if common is None else (lines[0][: lines[0].index(common)], lines[1][: lines[1].index(common)])

    def _ancestry(self, frame: str) -> list[str]:
        line = [frame]
        while line[-1] in self._edges and self._edges[line[-1]][0] not in line:
            line.append(self._edges[line[-1]][0])
        return line

    @staticmethod
    def _at(edge: Array | Timeline[Array], stamp: float) -> Array:
        if not isinstance(edge, Timeline):
            return edge
        start, end, share = edge.around(stamp, np.inf, np.inf) or (edge.samples[-1], edge.samples[-1], 0.0)
        sign = np.repeat([1.0, np.copysign(1.0, start[3:] @ end[3:])], [3, 4])
        return np.asarray(start + min(max(share, 0.0), 1.0) * (sign * end - start))
