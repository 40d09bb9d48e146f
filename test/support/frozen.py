"""A rendered drive's bag, with a camera that freezes for a while in the middle of it."""

from crossview_localiser.io.bag_writer import write_bag
from crossview_localiser.io.bags import Bag
from crossview_localiser.sensors.recording import Recording
from crossview_localiser.settings import Settings
from support import yard

FROZEN = range(6, 11)  # frames that repeat the one before them


def write_frozen(path, folder):
    """`folder` holds the yard's drive."""
    with Bag(folder / "bag") as original:
        images = [frame.pixels() for frame in Recording(original, Settings()).frames()]
    scenario, drive = yard(), yard().drive
    with write_bag(path) as bag:
        bag.mount(drive.stamps[0], scenario.mount)
        for tick, stamp in enumerate(drive.stamps):
            bag.odometry(stamp, drive.odometry[tick], drive.velocities[tick])
            if tick % 10 == 0:
                bag.camera_info(stamp, scenario.camera)
                bag.image(stamp, images[FROZEN.start - 1 if tick // 10 in FROZEN else tick // 10])
    return path
