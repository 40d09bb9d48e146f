"""What someone learns who opens only the report, in a real browser."""

import re
from dataclasses import replace

import numpy as np
import pytest

from crossview_localiser.io.bag_writer import write_bag
from crossview_localiser.io.maps import write_map
from support import yard
from support.browser import opened_browser

SCENARIO = yard()
DRIVE = SCENARIO.drive


@pytest.fixture(scope="module")
def browser():
    with opened_browser() as browser:
        yield browser


@pytest.fixture
def report(crossview, browser, drive, tmp_path):
    page, faults = browser.new_page(), []
    page.on("pageerror", faults.append)
    page.on(
        "request", lambda request: request.url.startswith(("file:", "data:", "blob:")) or faults.append(request.url)
    )

    def opened(*arguments, bag=drive / "bag", site=drive / "map.yaml"):
        crossview("replay", bag, "--map", site, "--out", tmp_path / "out", *arguments)
        page.goto((tmp_path / "out" / "report.html").as_uri())
        page.wait_for_selector("body[data-ready]")
        return page

    yield opened
    page.close()
    assert not faults


def test_the_slider_leads_to_a_frozen_camera_and_a_bags_name_stays_text(report, tmp_path):
    images = [picture.image for _, picture in SCENARIO.pictures()]
    with write_bag(path := tmp_path / "<img src=x onerror=boom()>") as bag:
        bag.mount(DRIVE.stamps[0], SCENARIO.mount)
        for tick, stamp in enumerate(DRIVE.stamps):
            bag.odometry(stamp, DRIVE.odometry[tick], DRIVE.velocities[tick])
            if tick % 10 == 0:
                bag.camera_info(stamp, SCENARIO.camera)
                bag.image(stamp, images[min(tick // 10, 7)])
    page = report(bag=path)
    assert page.inner_text("h1").endswith(path.name)
    assert "camera frozen" in page.inner_text(".note")
    first, place = page.get_attribute("#picture", "src"), "document.getElementById('map').data.at(-1).x[0]"
    page.fill("#slider", "5")
    assert "Frame 5" in page.inner_text("#caption")
    assert page.get_attribute("#picture", "src") != first
    assert page.evaluate(place) == pytest.approx(DRIVE.planar[50, 0], abs=0.1)
    assert page.evaluate("document.getElementById('plots').layout.shapes[0].path") == "M7.5,0V1H15V0Z"
    page.locator("[data-frame]").last.click()
    assert "camera frozen" in page.inner_text("#caption")


def test_the_page_of_3000_frames_is_small_and_its_slider_spans_them(report, tmp_path):
    """A parked rover's, from a noisy camera, whose pictures compress badly."""
    image, rng = next(SCENARIO.pictures())[1].image, np.random.default_rng(0)
    noisy = (image + rng.normal(0, 10, (7, *image.shape))).clip(0, 255).astype(np.uint8)
    with write_bag(path := tmp_path / "long") as bag:
        bag.mount(DRIVE.stamps[0], SCENARIO.mount)
        bag.camera_info(DRIVE.stamps[0], SCENARIO.camera)
        for frame, stamp in enumerate(DRIVE.stamps[0] + np.arange(3000) / 100):
            bag.odometry(stamp, DRIVE.odometry[0], 0 * DRIVE.velocities[0])
            bag.image(stamp, noisy[frame % len(noisy)])
    page = report(bag=path)
    assert (tmp_path / "out" / "report.html").stat().st_size < 15e6
    page.fill("#slider", page.get_attribute("#slider", "max"))
    assert re.search(r"Frame 29\d\d\b.*tracking", page.inner_text("#caption"))


def test_a_wrong_pitch_is_named(report):
    page = report("--set", f"camera.pitch_deg={np.degrees(SCENARIO.mount.pitch) + 20}")
    assert "camera.pitch_deg" in page.inner_text(".problem")


def test_a_mirrored_map_is_named(report, tmp_path):
    write_map(tmp_path / "map.yaml", SCENARIO.aerial.image[::-1].copy(), SCENARIO.frame)
    assert "mirror image" in report(site=tmp_path / "map.yaml").inner_text(".problem")


def test_a_drive_off_the_maps_edge_is_named(report, tmp_path):
    """The map is cut across the drive's longer extent, a third of the way along it."""
    frame, (start, middle, end) = SCENARIO.frame, DRIVE.planar[[0, 50, -1], :2]
    axis, low, high = np.abs(end - start).argmax(), np.zeros(2, int), np.array([frame.width, frame.height])
    (high if end[axis] > start[axis] else low)[axis] = middle[axis] / frame.resolution
    image = SCENARIO.aerial.image[::-1][low[1] : high[1], low[0] : high[0]][::-1].copy()
    part = replace(frame, width=image.shape[1], height=len(image), origin=(*(low * frame.resolution).tolist(), 0.0))
    write_map(tmp_path / "map.yaml", image, part)
    notes = report(site=tmp_path / "map.yaml").locator(".note").all_inner_texts()
    assert re.search("off the map.*larger map", " ".join(notes))
