"""Whether a bag's sensors stamp their messages by one clock."""

from itertools import islice

import numpy as np

from crossview_localiser.io.bags import Bag
from crossview_localiser.sensors.timeline import seconds


def lead(bag: Bag, topic: str) -> float | None:
    """Seconds by which a topic's first stamps run ahead of their times of recording; `None` if it has no stamps."""
    leads = [
        stamp - record.received
        for record in islice(bag.read([topic]), 20)
        if record.message
        for stamped in getattr(record.message, "transforms", [record.message])
        if (stamp := seconds(stamped.header.stamp))
    ]
    return float(np.median(leads)) if leads else None
