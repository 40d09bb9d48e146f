"""Whose a bag's topics are, where it holds several rovers."""

import re
from itertools import combinations, islice

from crossview_localiser.errors import CrossviewError
from crossview_localiser.io.bags import Bag

Namespace = tuple[str, ...]


def namespace(topic: str) -> Namespace:
    return tuple(topic.strip("/").split("/")[:-1])


def lies_in(topic: str, space: Namespace) -> bool:
    return namespace(topic)[: len(space)] == space


class Owners:
    """Two namespaces are two rovers if their TF topics place the same frame, or if only a number tells them apart."""

    def __init__(self, bag: Bag, image: str, wanted: str = "") -> None:
        self._image, topics = image, bag.of_kind("TFMessage")
        spaces = sorted({namespace(topic) for topic in topics}, key=len, reverse=True)
        if wanted:
            if namespace(f"{wanted.rstrip('/')}/tf") not in spaces:
                raise CrossviewError(f"the bag {bag.path} has no TF in {wanted}; it has {', '.join(topics) or 'none'}")
            self._image = f"{wanted.rstrip('/')}/tf"
        placed = {space: _frames(bag, topics, space) if len(spaces) > 1 else set() for space in spaces}
        self._spaces, self._ours = spaces, list[Namespace]()
        for space in spaces:  # the nearest first
            if lies_in(self._image, space) and not any(placed[space] & placed[own] for own in self._ours):
                self._ours.append(space)
        rest = [
            space
            for space in spaces
            if not lies_in(self._image, space) and not any(placed[space] & placed[own] for own in self._ours)
        ]
        if any(placed[first] & placed[second] for first, second in combinations(rest, 2)):
            names = ", ".join("/" + "/".join(space) for space in sorted(rest))
            raise CrossviewError(f"the bag {bag.path} has TF in {names}: choose that of {image} with --tf-namespace")
        self._ours += rest
        self.transforms = tuple(filter(self.is_ours, topics))

    def shares_tf(self, topic: str) -> bool:
        return next((space in self._ours for space in self._spaces if lies_in(topic, space)), True)

    def is_ours(self, topic: str) -> bool:
        pairs = zip(namespace(topic), namespace(self._image), strict=False)
        parted = [{re.sub(r"\d+", "0", name) for name in pair} for pair in pairs if pair[0] != pair[1]]
        return self.shares_tf(topic) and not (parted and len(parted[0]) == 1)

    def nearness(self, topic: str) -> int:
        """How deep a topic's namespace is, if the camera lies in it too; otherwise -1."""
        return len(namespace(topic)) if lies_in(self._image, namespace(topic)) else -1


def _frames(bag: Bag, topics: list[str], space: Namespace) -> set[str]:
    firsts = (record for topic in topics if namespace(topic) == space for record in islice(bag.read([topic]), 100))
    return {each.child_frame_id.lstrip("/") for first in firsts if first.message for each in first.message.transforms}
