from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from crossview_localiser.geometry import se2
from crossview_localiser.geometry.camera import Camera
from crossview_localiser.geometry.mount import Mount
from crossview_localiser.io import polarisation
from crossview_localiser.io.bags import Bag
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.tools.simulation.look import Light, random_look
from crossview_localiser.tools.simulation.render import Renderer
from crossview_localiser.tools.simulation.scenario import Scenario
from crossview_localiser.tools.simulation.site import Site, Terrain
from crossview_localiser.tools.simulation.solids import Solids
from support import YARD, yard


def one_ball(rng):
    """A ball of radius 0.2 at x = 3, y = 2, half buried in level ground."""
    rocks = Solids(np.array([[3.0, 2, 0]]), np.full((1, 3), 0.2), np.eye(3)[None], np.array([[[0, 0, 1, 2.0]]]))
    site = Site(YARD, Terrain(np.zeros((64, 64), np.float32), np.zeros((64, 64, 3), np.float32), 0.5), rocks)
    look = random_look(site, rng)
    look.materials[:, 3:] = 0
    return Renderer(site, replace(look, textures=0 * look.textures))


def test_both_views_put_a_rock_where_it_is_and_its_shadow_away_from_the_sun(rng):
    renderer, frame = one_ball(rng), MapFrame(200, 150, 0.02, (1, 0.5, 0))
    aerial = renderer.aerial(frame, Light(np.pi / 2, np.radians(20), 0.1))
    assert_allclose(frame.to_xy(np.argwhere(aerial.mask).mean(axis=0)[::-1]), [3, 2], atol=0.003)
    assert_allclose(aerial.rock.sum() / 255 * 0.02**2, np.pi * 0.04, rtol=0.02)
    north, south = (aerial.image[tuple(frame.to_uv(np.array([3, y])).astype(int)[::-1])].mean() for y in (2.4, 1.6))
    assert south < 0.4 * north

    camera = Camera.ideal(320, 240, 1.2)
    columns = np.flatnonzero(renderer.ground(camera, Mount(0.3, y=2.5).base_from_optical).mask.any(axis=0))
    assert_allclose(columns.mean(), camera.cx + camera.fx * 0.5 / 3, atol=1)


def test_a_seed_gives_one_scenario_and_its_odometry_slips():
    again = Scenario.random("mars", 4, 16, YARD)
    assert_array_equal(next(again.pictures())[1].image, next(yard().pictures())[1].image)
    drift = se2.difference(se2.compose(again.drive.planar[0], again.drive.odometry[-1]), again.drive.planar[-1])
    assert 0.05 < np.hypot(*drift[:2]) < 3


def test_the_testbeds_lamp_lights_alternate_legs_and_exposure_follows_it():
    lap = Scenario.random("testbed", 0, 96)
    assert_allclose(lap.renderer.site.size, [19, 11.4])
    lap = replace(lap, camera=lap.camera.resized(48, 27)).with_polarisation()
    dark, lit = ([seen.image for _, seen in replace(lap, lamp=lamp).pictures()] for lamp in (0.0, 1.0))
    assert polarisation.degree_and_angle(dark[0])[0][15:].mean() > 0.02
    ratio = np.array([after[30:].mean() / before[30:].mean() for before, after in zip(dark, lit, strict=True)])
    legs = [lap.leg(tick) for tick in range(0, 960, 10)]
    switched_on, switched_off = (np.searchsorted(legs, pair) for pair in ([1, 3], [2, 4]))
    assert_allclose(ratio[: switched_on[0]], 1)
    assert (ratio[switched_on] > 1.3).all()
    assert (ratio[switched_off] < 0.8).all()
    assert (ratio[switched_on + 6] < 0.85 * ratio[switched_on]).all()


def test_a_bags_velocities_and_transforms_agree_with_its_odometry(drive):
    with Bag(drive / "bag") as bag:
        odometry, transforms = ([record.message for record in bag.read([topic])] for topic in ("/odom", "/tf"))
    xy = np.array([[each.pose.pose.position.x, each.pose.pose.position.y] for each in odometry])
    speeds = [np.hypot(each.twist.twist.linear.x, each.twist.twist.linear.y) for each in odometry]
    assert speeds[:-1] == pytest.approx(10 * np.hypot(*np.diff(xy, axis=0).T))
    assert [each.transforms[0].transform.translation.x for each in transforms] == xy[:, 0].tolist()
