"""ROS parameter files, read as our three nodes would read them together."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crossview_localiser.errors import CrossviewError
from crossview_localiser.io.text import read_yaml

_NODES = re.compile(r"segmentation|map|localiser|crossview\w*|\*\*?")
_PER_NODE = ("threads", "runtime")  # they change no pose, so a process that does all three jobs takes the localiser's


@dataclass(frozen=True)
class _Section:
    """The key above `ros__parameters`."""

    key: str

    @property
    def node(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def namespace(self) -> str:
        """Empty where it is any."""
        return re.sub(r"/?\*+", "", self.key.rpartition("/")[0]).strip("/")

    def narrows(self, other: "_Section") -> bool:
        """Whether it picks out some of the nodes that `other` does."""
        wild = other.node.startswith("*"), not other.namespace
        same = self.node.rstrip("*") == other.node.rstrip("*"), self.namespace == other.namespace
        return all(either or both for either, both in zip(wild, same, strict=True)) and not all(same)


def parameters_in(path: Path) -> dict[str, Any]:
    """Dotted names and values. Other nodes' sections are passed over; plain YAML is one section for every node."""
    entries = []
    for dotted, value in flatten(read_yaml(path, "parameter file")):
        key, marked, name = f".{dotted}.".rpartition(".ros__parameters.")
        section = _Section(re.sub(r"[./]+", "/", key).strip("/") if marked else "**")
        entries.append((section, name.strip("."), value))
    ours = [entry for entry in entries if _NODES.fullmatch(entry[0].node)]
    if entries and not ours:
        raise CrossviewError(
            f"the parameter file {path} is for {', '.join(dict.fromkeys(section.key for section, _, _ in entries))} "
            "only: put the settings under /** or under the node segmentation, map or localiser"
        )
    if len(rovers := sorted({section.namespace for section, _, _ in ours} - {""})) > 1:
        raise CrossviewError(f"the parameter file {path} is for the namespaces {' and '.join(rovers)}: keep one")
    chosen: dict[str, tuple[_Section, Any]] = {}
    for section, name, value in ours:
        earlier, old = chosen.get(name, (section, value))
        if old != value and not section.narrows(earlier):
            if name not in _PER_NODE or section.node == earlier.node:
                raise CrossviewError(
                    f"the parameter file {path} gives {name} as {old!r} for {earlier.key} and then as {value!r} for "
                    f"{section.key}: keep one, or put the more general section first"
                )
            if earlier.node == "localiser":
                continue
        chosen[name] = section, value
    return {name: value for name, (_, value) in chosen.items() if name}


def flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value
