"""The report's controls, worked as a reader works them and judged by what is drawn."""

import re

import cv2
import numpy as np
import pytest

from crossview_localiser.geometry.trajectory import Trajectory
from crossview_localiser.io.trajectories import write_tum
from crossview_localiser.tools.cli.main import main
from support import yard
from support.browser import opened_browser
from support.frozen import FROZEN, write_frozen

DRIVE, WORST = yard().drive, 13
SMOOTHED, PUBLISHED, BAND = (217, 70, 239), (11, 99, 197), (254, 202, 202)


@pytest.fixture(scope="module")
def report(tmp_path_factory, drive):
    """Its truth is wrong around one frame, which is then the worst."""
    out, truth = tmp_path_factory.mktemp("controls"), DRIVE.planar.copy()
    truth[10 * WORST, 0] += 0.4
    write_tum(out / "truth.tum", Trajectory.from_planar(DRIVE.stamps, truth))
    inputs = [str(write_frozen(out / "bag", drive)), f"--map={drive / 'map.yaml'}", f"--truth={out / 'truth.tum'}"]
    assert main(["replay", *inputs, f"--out={out}"]) == 0
    return out / "report.html"


@pytest.fixture(scope="module")
def browser():
    with opened_browser() as browser:
        yield browser


@pytest.fixture(scope="module", params=[(1366, 768), (390, 844)], ids=["laptop", "phone"])
def page(request, browser, report):
    """Shared by the tests, each of which leaves the map as it found it."""
    page, faults = browser.new_page(viewport=dict(zip(("width", "height"), request.param, strict=True))), []
    page.on("pageerror", faults.append)
    page.goto(report.as_uri())
    page.wait_for_selector("body[data-ready]")
    yield page
    page.close()
    assert not faults


def area(page, plot):
    """The box of a plot's drawing area, once it is in the middle of the window."""
    (drawing := page.locator(f"#{plot} .nsewdrag").first).evaluate("each => each.scrollIntoView({block: 'center'})")
    return drawing.bounding_box()


def pixels(page, plot):
    page.mouse.move(0, 0)
    page.wait_for_selector(".hovertext", state="detached")
    page.evaluate("Promise.all([...document.querySelectorAll('image')].map((image) => image.decode()))")
    shot = page.screenshot(clip=area(page, plot))
    return cv2.imdecode(np.frombuffer(shot, np.uint8), cv2.IMREAD_COLOR)[..., ::-1].astype(int)


def coloured(picture, colour):
    """The x and y of each pixel of that colour."""
    return np.argwhere(np.abs(picture - colour).max(axis=2) < 30)[:, ::-1]


def on_map(page, xy):
    box, ranges = area(page, "map"), page.evaluate("['xaxis', 'yaxis'].map((axis) => byId('map').layout[axis].range)")
    right, up = (xy - np.array(ranges)[:, 0]) / np.ptp(ranges, axis=1)
    return box["x"] + right * box["width"], box["y"] + (1 - up) * box["height"]


def changed(before, after):
    return (np.abs(before - after).max(axis=2) > 25).mean()


def frame(page):
    page.evaluate("new Promise((done) => setTimeout(done))")  # a click is handled once Plotly has had it
    return int(re.match(r"Frame (\d+)", page.inner_text("#caption"))[1])


def is_on_screen(page, selector):
    box = page.locator(selector).bounding_box()
    return box["y"] >= 0 and box["y"] + box["height"] <= page.viewport_size["height"]


def test_the_first_zoom_outlasts_the_slider_and_the_reset_button_undoes_it(page):
    page.uncheck("#laid")
    whole, middle = pixels(page, "map"), on_map(page, DRIVE.planar[80, :2])
    left = page.evaluate("byId('map').layout.xaxis.range[0]")
    page.mouse.move(*middle)
    page.mouse.wheel(0, -300)
    page.wait_for_function("(left) => byId('map').layout.xaxis.range[0] > left", arg=left)
    zoomed = pixels(page, "map")
    assert changed(whole, zoomed) > 0.05
    page.fill("#slider", "3")
    assert 0 < changed(zoomed, pixels(page, "map")) < 0.01
    page.click("#map [data-title='Reset axes']")
    assert changed(whole, pixels(page, "map")) < 0.01
    page.check("#laid")


@pytest.mark.parametrize("layer", ["#rocks", "#laid"])
def test_ticking_a_layer_draws_it(page, layer):
    page.fill("#slider", "3")
    before = pixels(page, "map")
    page.click(layer)
    assert changed(before, pixels(page, "map")) > 0.002
    page.click(layer)
    assert changed(before, pixels(page, "map")) == 0


def test_the_smoothed_track_is_drawn_through_the_gap_and_a_click_between_dots_goes_there(page):
    page.fill("#slider", "0")
    picture, box = pixels(page, "map"), area(page, "map")
    for tick, colour in ((10 * FROZEN[2] + 3, SMOOTHED), (43, PUBLISHED)):
        point = on_map(page, DRIVE.planar[tick, :2])
        assert np.hypot(*(coloured(picture, colour) + np.array([box["x"], box["y"]]) - point).T).min() < 4
        page.mouse.click(*point)
        assert frame(page) == tick // 10


def test_a_click_anywhere_in_a_band_shows_a_frame_of_it_and_the_arrow_keys_go_on(page):
    for side in (np.min, np.max):
        page.fill("#slider", "3")
        box, band = area(page, "plots"), coloured(pixels(page, "plots")[:3], BAND)[:, 0]
        inside = band[band > 0.2 * box["width"]]
        page.mouse.click(box["x"] + int(side(inside.clip(inside.min() + 2, inside.max() - 2))), box["y"] + 20)
        assert frame(page) in FROZEN
        assert "camera frozen" in page.inner_text("#caption")
    for key, reached in (("ArrowRight", FROZEN[-1] + 1), ("ArrowLeft", FROZEN[-1])):
        page.keyboard.press(key)
        assert frame(page) == reached


def test_a_button_brings_its_frame_into_sight(page):
    for button, frames in (
        (page.locator("tr:has-text('camera frozen') button"), FROZEN),
        (page.locator("#worst"), [WORST]),
    ):
        button.click()
        assert frame(page) in frames
        assert page.evaluate("byId('picture').decode().then(() => byId('picture').naturalWidth)") > 100
        assert all(is_on_screen(page, each) for each in ("#slider", "#caption", "#picture"))


def test_the_wheel_over_the_plots_scrolls_the_page(page):
    box, before = area(page, "plots"), page.evaluate("[scrollY, byId('plots').layout.xaxis.range]")
    page.mouse.move(box["x"] + 50, box["y"] + 20)
    page.mouse.wheel(0, -100)
    page.wait_for_function(f"() => scrollY <= {before[0] - 99}")
    assert page.evaluate("byId('plots').layout.xaxis.range") == before[1]


def test_no_word_breaks_in_a_table_and_the_page_fits_the_window(page):
    broken = """[...document.querySelectorAll('td, th, button')].flatMap((cell) => [...cell.childNodes])
        .filter((node) => node.nodeType === Node.TEXT_NODE)
        .flatMap((node) => [...node.data.matchAll(/[\\w.]+/g)].filter((word) => {
            const range = new Range();
            range.setStart(node, word.index);
            range.setEnd(node, word.index + word[0].length);
            return range.getClientRects().length > 1;
        }))"""
    assert page.evaluate(broken) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def test_counts_and_axes_have_units_and_an_error_beyond_its_bound_is_remarked(page):
    assert re.search(r"No pose for \d frames: camera frozen", page.inner_text("body"))
    assert "beyond the reported 95% bound" in page.inner_text("#beyond")
    titles = page.locator(".infolayer > [class$=title] text").all_text_contents()
    assert len(titles) == 6
    assert all(title.endswith(")") for title in titles)
