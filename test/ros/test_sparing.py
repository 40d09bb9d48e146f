"""What the nodes do without: masks, images, a view that vouches, a large map's rocks, and a map that is of no use."""

import numpy as np
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CompressedImage, Image

from crossview_localiser.geometry import se2
from crossview_localiser.io.elevation import write_elevation
from crossview_localiser.io.images import read_mask
from crossview_localiser.ros import messages
from support import distance, yard
from support.ros import DRIVE, HINT, recorded, wait_for, worst
from support.survey import write_large_map


def test_masks_are_made_only_while_they_are_used_and_in_the_dark_only_the_transform_goes_on(launch, rover, drive):
    def mask_subscribers():
        return rover.diagnosis("/crossview/segmentation")["mask subscribers"]

    def dark(topic, message):
        is_image = isinstance(message, CompressedImage)
        return topic, messages.as_jpeg(message.header, np.zeros((360, 640, 3), np.uint8)) if is_image else message

    launch(map=drive / "map.yaml", initial_pose=HINT, belief__ample_ratio=10, health__silent_after=3)
    rover.play(recorded(bag := drive / "bag", 0, 3))
    # The sensors go on while it waits, or the localiser would take masks in place of images.
    second = 3
    while mask_subscribers() != "0":
        assert second < 12
        reports = len(rover.heard["/diagnostics"])
        rover.play(recorded(bag, second, second := second + 1))
        wait_for(lambda since=reports: rover.diagnosis("/crossview/segmentation", since), "a report")
    rover.play(recorded(bag, second, second + 1))
    wait_for(lambda: DRIVE.stamps[10 * second] in rover.poses(), "a pose without a mask")
    assert worst(rover.poses()) < 0.1

    rover.listen(Image, "/crossview/overlay")
    wait_for(lambda: mask_subscribers() == "1", "masks for the overlay")
    rover.play(recorded(bag, second + 1, second + 3), dark)
    rover.wait_for_state("coasting")
    tick = 10 * second + 20
    wait_for(lambda: rover.transforms("odom")[-1][0] > DRIVE.stamps[tick] + 1.5, "the transform to go on")
    assert distance(se2.compose(rover.transforms("odom")[-1][1], DRIVE.odometry[tick]), DRIVE.planar[tick]) < 0.2
    assert max(rover.poses()) == DRIVE.stamps[10 * second]
    (clock := Clock()).clock.sec = int(DRIVE.stamps[tick]) + 8
    rover.send("/clock", clock)
    rover.wait_for_state("lost")


def test_masks_alone_will_do(start, rover, drive):
    def as_mask(topic, message):
        if not isinstance(message, CompressedImage):
            return topic, message
        file = drive / "truth" / "masks" / f"{message.header.stamp.sec - int(DRIVE.stamps[0]):04d}.png"
        return "/crossview/rock_mask", messages.from_image(message.header, read_mask(file))

    rover.publisher(Image, "/crossview/rock_mask")
    for name in ("map", "localiser"):
        start(name, map=drive / "map.yaml", initial_pose=HINT, use_sim_time="true")
    rover.connect(["localiser"])
    rover.wait_for_map()
    rover.play(recorded(drive / "bag", 0, 5), as_mask)
    wait_for(lambda: DRIVE.stamps[40] in rover.poses(), "a pose")
    assert worst(rover.poses()) < 0.1


def test_a_large_map_gives_poses_before_its_rocks_and_takes_them_without_a_restart(start, rover, drive, tmp_path):
    parameters = {"map": write_large_map(tmp_path), "initial_pose": HINT, "use_sim_time": "true"}
    start("segmentation", **parameters)
    localiser = start("localiser", **parameters, belief__ample_ratio=10_000)
    rover.connect()
    rover.wait_for_map()
    rover.play(recorded(drive / "bag", 0, 4))
    wait_for(lambda: DRIVE.stamps[30] in rover.poses(), "a pose")
    rover.wait_for_state("tracking")
    states = len(rover.heard["/crossview/state"])
    start("map", **parameters)
    wait_for(lambda: "the map's rocks have come" in localiser.log, "the rocks")
    rover.connect()
    rover.play(recorded(drive / "bag", 4, 8))
    wait_for(lambda: DRIVE.stamps[70] in rover.poses(), "a pose")
    wait_for(lambda: float(rover.diagnosis("/crossview/localiser")["mask Hz"]) > 0, "masks to have been taken")
    assert {each.data for each in rover.heard["/crossview/state"][states:]} <= {"tracking", "coasting"}
    assert set(rover.poses()) >= set(DRIVE.stamps[40:80:10])
    assert worst(rover.poses()) < 0.1


def test_a_new_map_outside_the_elevation_model_is_passed_over(start, rover, drive, tmp_path):
    write_elevation(tmp_path / "dem.tif", yard().elevation)
    nodes = [
        start(name, dem=tmp_path / "dem.tif", initial_pose=HINT, use_sim_time="true")
        for name in ("segmentation", "map", "localiser")
    ]
    rover.connect()
    rover.send_map(1, np.zeros(3))
    rover.wait_for_map()
    rover.send_map(2, np.array([5e3, 5e3, 0.0]))
    wait_for(lambda: "ignored a new map" in nodes[-1].log, "the warning")
    rover.play(recorded(drive / "bag", 0, 3))
    wait_for(lambda: DRIVE.stamps[20] in rover.poses(), "a pose on the old map")
    assert worst(rover.poses()) < 0.1
