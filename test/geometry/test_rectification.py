import numpy as np
import pytest

from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry.camera import Camera
from crossview_localiser.geometry.mount import Mount
from crossview_localiser.maps.rectification import fit_ground

CAMERA = Camera(800, 600, 450, 450, 400, 300, "plumb_bob", (-0.25, 0.05, 0.0, 0.0, 0.0))
XY = np.array([[1.0, -1.5], [1, 1.5], [4, 2], [4, -2], [2.5, 0.3]])
FAR_AWAY = np.array([500_000, 4_000_000])


def pixels(xy):
    eye = Mount(2.5, 0.8).base_from_optical
    return CAMERA.project((np.column_stack([xy, 0 * xy[:, 0]]) - eye[:3, 3]) @ eye[:3, :3])


def test_a_spot_lands_where_it_lies_on_the_ground():
    photo, (u, v) = np.zeros((600, 800, 3), np.uint8), pixels(np.array([[3.0, -1.0]]))[0].round().astype(int)
    photo[v - 2 : v + 3, u - 2 : u + 3] = 255
    ground = fit_ground(pixels(XY), XY + FAR_AWAY, 800, 600, CAMERA)
    image, frame = ground.lay_out(photo, 0.01)
    assert ground.residuals.max() < 1e-3
    assert np.hypot(*(frame.to_xy(np.argwhere(image[..., 0] > 128).mean(axis=0)[::-1]) - FAR_AWAY - (3, -1))) < 0.012
    assert 0.3 < (image[..., 3] > 0).mean() < 1


@pytest.mark.parametrize(
    ("uv", "xy", "cause"),
    [
        (pixels(XY[:3]), XY[:3], "at least four"),
        (pixels(XY), XY * (1, 0), "one line"),
        (pixels(XY), XY * (1, -1), "mirrored"),
        (pixels(XY), XY + np.eye(5, 2, -3), "residual"),
        (pixels(XY) * 2, XY, "outside"),
    ],
)
def test_markers_that_cannot_be_right_are_refused(uv, xy, cause):
    with pytest.raises(CrossviewError, match=cause):
        fit_ground(uv, xy, 800, 600, CAMERA)
