"""Plugins are found by entry point and imported one at a time, on first use."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Literal

from mincontext_core.base.errors import InputError

Group = Literal["importers", "exporters", "providers", "predicates", "triggers"]


@cache
def _entry_points(group: Group) -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group=f"mincontext.{group}")}


def names(group: Group) -> list[str]:
    return sorted(_entry_points(group))


def load(group: Group, name: str) -> Any:
    """The class registered under `name`."""
    noun = group.removesuffix("s")
    entry = _entry_points(group).get(name)
    if entry is None:
        raise InputError(f"There is no {noun} {name!r}. Choose from: {', '.join(names(group))}.")
    try:
        return entry.load()
    except Exception as error:
        raise InputError(f"The {noun} {name!r} could not be loaded: {error}") from error
