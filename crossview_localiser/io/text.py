"""Text and YAML files, within limits on the work that they can ask for."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from bs4 import UnicodeDammit

from crossview_localiser.errors import CrossviewError
from crossview_localiser.io.files import read_bytes

MAX_BYTES = 1_000_000
MAX_VALUES, MAX_DEPTH = 50_000, 30  # of a YAML file, with every alias spelt out


def read_text(path: Path, what: str, limit: int = MAX_BYTES) -> str:
    content = read_bytes(path, what, limit) or b"\n"
    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252", "latin-1"]).unicode_markup or ""
    text = text.rstrip("\0\x1a")  # what a power loss, or DOS, leaves at the end
    if "\0" in text:
        raise CrossviewError(f"the {what} {path} is not a text file")
    return text


def read_yaml(path: Path, what: str) -> dict[str, Any]:
    """The first document that holds anything. A group that is opened twice is one group, as it is to ROS."""
    # OpenCV's "%YAML:1.0" is no directive that YAML knows, so directives become comments.
    text = ("\n" + read_text(path, what)).replace("\n%YAML", "\n#")[1:].replace("\u00a0", " ")
    try:
        _require_small(yaml.parse(text, _Loader))
        content: object = next((found for found in yaml.load_all(text, _Loader) if found is not None), {})
    except (yaml.YAMLError, ValueError) as error:
        raise CrossviewError(f"the {what} {path} is not valid YAML: {error}") from error
    except CrossviewError as error:
        raise CrossviewError(f"the {what} {path} {error}") from error
    if not isinstance(content, dict):
        raise CrossviewError(f"the {what} {path} should hold 'name: value' lines")
    return content


def _require_small(events: Iterator[yaml.Event]) -> None:
    """Counted while parsing, before an alias can be followed round a loop or multiplied."""
    count, opened, anchors = 0, list[tuple[str | None, int, int]](), dict[str | None, tuple[int, int]]()
    deepest = 0  # within the innermost open collection
    for event in events:
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count, deepest))
            count, deepest = count + 1, len(opened)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before, outer = opened.pop()
            anchors[anchor], deepest = (count - before, deepest - len(opened)), max(deepest, outer)
        elif isinstance(event, yaml.AliasEvent):
            if any(event.anchor == anchor for anchor, _, _ in opened):
                raise CrossviewError(f"has the alias *{event.anchor} inside itself")
            size, depth = anchors.get(event.anchor, (1, 0))
            count, deepest = count + size, max(deepest, len(opened) + depth)
        elif isinstance(event, yaml.ScalarEvent):
            count += 1
        if count > MAX_VALUES or deepest > MAX_DEPTH:
            raise CrossviewError(f"is past the limit of {MAX_VALUES} values in {MAX_DEPTH} levels, counting aliases")


class _Loader(yaml.SafeLoader):
    def group(self, node: yaml.MappingNode) -> dict[str, Any]:
        own = sum(key.tag != "tag:yaml.org,2002:merge" for key, _ in node.value)
        self.flatten_mapping(node)  # puts what `<<` brings in first
        pairs = [(str(key.value), self.construct_object(value, deep=True)) for key, value in node.value]
        content: dict[str, Any] = {}
        for name, value in pairs[len(pairs) - own :]:
            content = _joined(content, {name: value}, "")
        return dict(pairs[: len(pairs) - own]) | content

    def whole_number(self, node: yaml.ScalarNode) -> int | str:
        """To YAML 1.1, 010 is eight and 1:30 is ninety."""
        text = str(node.value)
        return text if ":" in text else int(text, 0 if text.lstrip("+-")[:2] in ("0x", "0b") else 10)


def _joined(first: Any, second: Any, name: str) -> Any:
    if isinstance(first, dict) and isinstance(second, dict):
        first.update({key: _joined(first[key], new, key) if key in first else new for key, new in second.items()})
    elif first is None:
        return second
    elif second is not None and first != second:
        raise CrossviewError(f"gives {name} twice, as {first!r} and as {second!r}: keep one")
    return first


for _tag in ("map", "opencv-matrix"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.group)
_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.whole_number)
