import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crossview_localiser.measurement.birdseye.atlas import TILE
from crossview_localiser.measurement.birdseye.correlation import Correlator
from crossview_localiser.measurement.birdseye.matching import _blend


@given(st.integers(30, 90), st.integers(30, 90), st.integers(0, 3), st.integers(0, 999))
def test_a_turned_piece_of_the_map_is_found_with_its_plain_correlation(rows, columns, turn, seed):
    rng, radius = np.random.default_rng(seed), 6
    mapped = rng.standard_normal((rows, columns, 4), np.float32)
    v, u = rng.integers(0, rows), rng.integers(0, columns)
    piece = np.pad(mapped, [(radius, radius)] * 2 + [(0, 0)])[v : v + 2 * radius + 1, u : u + 2 * radius + 1]
    peaks = Correlator(mapped, radius).peaks(np.rot90(piece, -turn).copy(), np.arange(4))
    assert peaks[peaks[:, 0].argmax()] == pytest.approx([np.linalg.norm(piece), turn, v, u], rel=1e-4)


@given(st.integers(0, 255), st.integers(0, 255), st.integers(0, 999))
def test_eight_channels_in_a_word_blend_as_each_would_alone(across, down, seed):
    pixels = np.random.default_rng(seed).integers(-127, 128, (2, TILE + 1, 8), np.int8)
    blended = np.array([_blend(pixels.ravel().view(np.uint64), 0, across, down)]).view(np.int8)
    shares = np.outer([256 - down, down], [256 - across, across]) / 256**2
    assert blended == pytest.approx(np.tensordot(shares, pixels[:, :2], 2), abs=1.5)
