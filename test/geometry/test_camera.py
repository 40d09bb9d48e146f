import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose

from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry.camera import Camera, pixel_rays

LENSES = {
    "plumb_bob": (-0.28, 0.06, 0.0005, 0.0003, 0.0),
    "rational_polynomial": (0.4, -0.1, 0.001, -0.002, 0.01, 0.7, -0.05, 0.02),
    "equidistant": (-0.02, 0.01, -0.004, 0.001),
}


@pytest.mark.parametrize("model", LENSES)
def test_projection_is_opencvs_and_rays_undo_it(model, rng):
    camera = Camera(640, 480, 340, 338, 306, 232, model, LENSES[model])
    directions = np.column_stack([rng.uniform(-0.9, 0.9, (200, 2)), np.ones(200)])
    project = cv2.fisheye.projectPoints if model == "equidistant" else cv2.projectPoints
    expected = project(directions[:, None], np.zeros(3), np.zeros(3), camera.matrix, np.array(LENSES[model]))[0][:, 0]
    assert_allclose(camera.project(directions), expected, atol=1e-6)
    assert_allclose(camera.rays(expected), directions / np.linalg.norm(directions, axis=1)[:, None], atol=1e-4)


def test_a_lens_model_that_folds_back_gives_no_ray_rather_than_a_wrong_one():
    camera = Camera(640, 480, 340, 340, 320, 240, "plumb_bob", (-0.35, 0.0, 0.0, 0.0, 0.0))
    assert np.isnan(pixel_rays(camera)[0, 0]).all()
    assert np.isfinite(pixel_rays(camera)[240, 150]).all()
    assert np.isnan(camera.project(np.array([[2.0, 0, 1], [0, 0, -1]]))).all()


def test_resizing_keeps_the_images_edges():
    camera = Camera(1920, 1080, 900, 900, 940, 560)
    assert_allclose(camera.resized(640, 360).rays(np.array([639.5, -0.5])), camera.rays(np.array([1919.5, -0.5])))


def test_a_panorama_looks_ahead_in_its_middle_and_left_a_quarter_in():
    camera = Camera.panorama(512, 256)
    uv, directions = np.array([[255.5, 127.5], [127.5, 127.5]]), np.array([[0.0, 0, 1], [-1, 0, 0]])
    assert_allclose(camera.rays(uv), directions, atol=1e-9)
    assert_allclose(camera.project(directions), uv, atol=1e-9)


def test_an_unknown_lens_is_refused():
    with pytest.raises(CrossviewError, match="unknown lens model 'ds'"):
        Camera(640, 480, 300, 300, 320, 240, "ds", (0.1, 0.5))
