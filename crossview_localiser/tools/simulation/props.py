"""Things that stand on a site and are not rocks: weeds, trees, walls, posts, people and the rover itself.

Each is built in camera heights, upright on the origin.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se3
from crossview_localiser.tools.simulation.noise import log_uniform
from crossview_localiser.tools.simulation.solids import FACETS, Solids

_CUBE = 3**-0.5  # half the side of the cube inside the unit ball
_SIDES = np.resize(np.vstack([np.eye(3), -np.eye(3)]), (FACETS, 3))
Numbers = Sequence[float] | Array


@dataclass(frozen=True, eq=False)
class Props:
    solids: Solids
    materials: Array

    def placed(self, rigid: Array, scale: float = 1.0) -> "Props":
        return Props(self.solids.placed(rigid, scale), self.materials)

    @classmethod
    def joined(cls, parts: Sequence["Props"]) -> "Props":
        return cls(Solids.joined([part.solids for part in parts]), np.vstack([part.materials for part in parts]))


def _shapes(centres: Numbers, halves: Numbers, material: Numbers, box: bool, euler: Numbers = (0, 0, 0)) -> Props:
    """Boxes or ellipsoids; each argument is one for all, or a row for each."""
    places, sizes, angles = np.broadcast_arrays(*(np.atleast_2d(each) * 1.0 for each in (centres, halves, euler)))
    facets = np.tile(np.column_stack([_SIDES, np.full(FACETS, _CUBE if box else 2.0)]), (len(places), 1, 1))
    turns = Rotation.from_euler("xyz", angles.copy()).as_matrix()
    return Props(Solids(places, sizes / (_CUBE if box else 1), turns, facets), np.resize(material, (len(places), 8)))


def _paint(rng: np.random.Generator) -> Array:
    colour = log_uniform(rng, 0.06, 1.1) * np.exp(rng.normal(0, rng.choice([0.03, 0.4]), 3))
    return np.append(colour, [0, log_uniform(rng, 0.01, 0.3), log_uniform(rng, 0.005, 0.3), rng.random() ** 4, 0])


def _foliage(rng: np.random.Generator) -> Array:
    colour = np.array([rng.uniform(0.2, 0.5), 0.42, rng.uniform(0.1, 0.25)]) * log_uniform(rng, 0.45, 1.3)
    return np.append(colour, [0, 0.3, 0.3, 0, 0])


def weed(rng: np.random.Generator) -> Props:
    count, size = int(rng.integers(12, 36)), log_uniform(rng, 0.07, 0.4)
    euler = np.column_stack([np.zeros(count), rng.uniform(0, 1.1, count), rng.uniform(-np.pi, np.pi, count)])
    lengths = size * rng.uniform(0.4, 1, (count, 1))
    roots = rng.normal(0, 0.25 * size, (count, 3)) * (1, 1, 0)
    centres = roots + 0.7 * lengths * Rotation.from_euler("xyz", euler).apply([0, 0, 1])
    return _shapes(centres, lengths * (0.03, log_uniform(rng, 0.04, 0.2), 1), _foliage(rng), False, euler)


def tree(rng: np.random.Generator) -> Props:
    """Or a bush, where the crown reaches the ground."""
    crown, count = log_uniform(rng, 0.25, 1.8), 70
    top = crown * rng.uniform(0.4, 2.2)
    leaves = rng.normal(0, 0.42 * crown, (count, 3)) + np.array([0, 0, top])
    halves = crown * rng.uniform(0.06, 0.3, (count, 3))
    trunk = _shapes((0, 0, top / 2), (0.06 * crown, 0.06 * crown, top / 2), (0.25, 0.2, 0.15, 0, 0.2, 0.3, 0, 0), True)
    return Props.joined([trunk, _shapes(leaves, halves, _foliage(rng), False, rng.uniform(0, 3, (count, 3)))])


def post(rng: np.random.Generator) -> Props:
    wide, tall = log_uniform(rng, 0.015, 0.12), log_uniform(rng, 0.25, 1.5)
    return _shapes((0, 0, 0.9 * tall), (wide, wide, tall), _paint(rng), True, (*rng.normal(0, 0.05, 2), 0))


def crate(rng: np.random.Generator) -> Props:
    """Anything from a toolbox to a shed."""
    halves = log_uniform(rng, 0.15, 1.0) * np.exp(rng.normal(0, 0.4, 3))
    return _shapes((0, 0, 0.9 * halves[2]), halves, _paint(rng), True)


def person(rng: np.random.Generator) -> Props:
    legs = _shapes(np.array([[0, 0.06, 0.25], [0.03, -0.06, 0.25]]), (0.05, 0.05, 0.3), _paint(rng), False)
    coat = _shapes(np.array([[0, y, 0.66] for y in (-0.11, -0.03, 0.03, 0.11)]), (0.06, 0.06, 0.2), _paint(rng), False)
    head = _shapes((0, 0, 0.92), (0.06, 0.05, 0.07), (0.6, 0.45, 0.35, 0, 0.1, 0.05, 0, 0), False)
    return Props.joined([legs, coat, head]).placed(np.eye(4), log_uniform(rng, 0.9, 3))


def drape(rng: np.random.Generator) -> Props:
    """A curtain, or a sheet thrown over some equipment: folds of one cloth."""
    count, wide, tall = int(rng.integers(6, 25)), log_uniform(rng, 0.15, 1.5), log_uniform(rng, 0.15, 1.2)
    centres = rng.uniform((-wide, -0.08, 0), (wide, 0.08, tall), (count, 3))
    halves = (wide / 5, 0.06, tall) * np.exp(rng.normal(0, 0.4, (count, 3)))
    cloth = _paint(rng) * (1, 1, 1, 0, 1, 0, 0, 0) + (0, 0, 0, 0, 0, log_uniform(rng, 0.1, 0.9), 0, 0)
    return _shapes(centres, halves, cloth, bool(rng.random() < 0.5), rng.normal(0, 0.5 * rng.random() ** 2, (count, 3)))


def enclosure(size: Array, rng: np.random.Generator) -> Props:
    """Sagging panels around the rectangle from the origin to `size`, and a hall's clutter behind them."""
    tall, thick, sag, parts = log_uniform(rng, 0.05, 0.35), log_uniform(rng, 0.015, 0.1), rng.random() ** 2, []
    paint, panel = _paint(rng), log_uniform(rng, 0.4, 2)
    paint[:3] = paint[:3] * 0.3 + 0.7 if rng.random() < 0.6 else paint[:3]
    paint[5] = log_uniform(rng, 0.02, 0.9)  # from boards to a wrinkled tarpaulin
    corners = size * np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    for start, end in zip(corners, np.roll(corners, -1, axis=0), strict=True):
        length, yaw = float(np.hypot(*(end - start))), float(np.arctan2(*(end - start)[::-1]))
        count = int(length / panel) + 1
        centres = np.column_stack([(np.arange(count) + 0.5) * length / count, np.zeros((count, 2))])
        euler = rng.normal(0, sag, (count, 3)) * (0.15, 0.015, 0.03)
        side = [_shapes(centres, (0.51 * length / count, thick, tall), paint, True, euler)]
        side.append(_shapes(centres + np.array([0, 0, tall]), (0.7 * length / count, thick, thick), paint, False))
        for _ in range(rng.integers(3)):  # signs and targets
            where, half = (rng.uniform(0, length), 1.3 * thick, 0.5 * tall), tall * rng.uniform(0.25, 0.5)
            side.append(_shapes(where, (half, thick, half), _paint(rng), True))
        for _ in range(rng.integers(14)):
            where = (rng.uniform(0, length), -log_uniform(rng, 0.5, 3), 0)
            thing = (post, post, crate, person, drape, drape)[rng.integers(6)](rng)
            side.append(thing.placed(se3.from_planar(np.array([*where[:2], rng.normal(0, 0.4)]))))
        parts.append(Props.joined(side).placed(se3.from_planar(np.append(start, yaw))))
    return Props.joined(parts)


def rover(rng: np.random.Generator) -> Props:
    """A deck, wheels, fittings and a mast, around a camera at (0, 0, 1) that faces along x."""
    front, wide, top = rng.uniform(-0.1, 0.75), rng.uniform(0.25, 0.5), rng.uniform(0.3, 0.55)
    paint, count = _paint(rng), int(rng.integers(4, 16))
    hubs = np.array([[x, y, 0.14] for x in (front, front - 0.9) for y in (-wide - 0.1, wide + 0.1)])
    fittings = rng.uniform((front - 0.4, -wide, top), (front, wide, top + 0.06), (count, 3))
    return Props.joined(
        [
            _shapes((front - 0.5, 0, top - 0.1), (0.5, wide, 0.1), paint, True),
            _shapes(hubs, (0.15, 0.08, 0.15), (0.15, 0.15, 0.15, 0, 0.2, 0.1, 0.8, 0), False),
            _shapes((-0.12, 0, 0.7), (0.03, 0.03, 0.3), paint, True),
            _shapes((-0.12, 0, 1.0), (0.06, 0.12, 0.05), paint, True),
            *(_shapes(where, rng.uniform(0.008, 0.07, 3), _paint(rng), True) for where in fittings),
        ]
    )


SCATTERED: dict[str, tuple[Callable[[np.random.Generator], Props], float]] = {
    "weeds": (weed, 0.15),
    "trees": (tree, 0.012),
    "posts": (post, 0.012),
    "crates": (crate, 0.006),
    "people": (person, 0.003),
}
"""How to make each, and how many stand on a square camera height, typically."""
