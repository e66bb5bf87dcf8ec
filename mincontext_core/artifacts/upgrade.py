"""A result of an earlier format, as today's. No other code knows those formats."""

from collections.abc import Iterator

from mincontext_core.base.display import counted
from mincontext_core.base.records import Author, Json

_AUTHORS: dict[str, Author] = {"document": "document", "memory": "document", "tool_result": "tool"}
_SPEAKERS: dict[str, Author] = {"user": "user", "assistant": "model", "model": "model"}


def upgraded_result(stored: object) -> object:
    if not isinstance(stored, dict) or stored.get("version") != 1:
        return stored
    try:
        return _from_version_1(stored)
    except (AttributeError, LookupError, TypeError):
        raise ValueError("its survivors or checks are damaged") from None


def _from_version_1(old: Json) -> Json:
    is_reduced = old.get("status") == "reduced"
    survivors = [_with_roles(unit) if is_reduced else unit for unit in old["survivors"]]
    blamed = list(_blamed(survivors)) if is_reduced else []
    new = old | {"version": 2, "survivors": survivors, "cause": blamed}
    new["warnings"] = warnings = [_notice(text) for text in old.get("warnings", [])]
    settings = old.get("settings", {})
    # The default method was stored under the name of another.
    is_default = (settings.get("strategy"), settings.get("stats_mode")) == ("bisect", "adaptive")
    if is_default and "fair" in old:
        new["settings"] = settings | {"strategy": "posterior"}
    if old.get("fair") and not _got_a_stated_good_reply(old):
        new["fair"] = False
    if checks := old.get("checks"):
        # The first check is the one that made the original better, if any did.
        lead, verdict = checks[0], "unclear"
        if lead.get("better"):
            verdict = "cures"
            blamed.sort(key=lambda passage: passage["id"] not in lead["without"])
        elif all(check.get("better") is False for check in checks):
            verdict = "persists"
        counts = {"bad": lead["rate"]["failures"], "samples": lead["rate"]["samples"]}
        new["confirmation"] = counts | {"verdict": verdict}
    if copies := sum(passage.get("copies") or 0 for passage in blamed):
        text = f"The cause also stands in {counted(copies, 'more place')}. Remove every copy."
        notice = {"code": "copies", "text": text, "values": {"copies": copies}, "shareable": True}
        warnings.append(notice)
    return new


def _notice(text: str) -> Json:
    """One warning quoted a reply to the whole context."""
    return {"code": "other", "text": text, "shareable": "neither bad nor good: " not in text}


def _got_a_stated_good_reply(old: Json) -> bool:
    """Kept text or a learned reply was once enough to call a result passable."""
    good = (old.get("passing") or {}).get("good") or {}
    return not old.get("good_is_learned") and bool(good.get("successes") or good.get("failures"))


def _with_roles(unit: Json) -> Json:
    """A one-sided result had no roles, and blamed all that was not pinned."""
    excerpts = [
        each if each.get("pinned") or each.get("role") else each | {"role": "cause"}
        for each in unit["excerpts"]
    ]
    return unit | {"excerpts": excerpts}


def _blamed(survivors: list[Json]) -> Iterator[Json]:
    for unit in survivors:
        for excerpt in unit["excerpts"]:
            if excerpt.get("role") == "cause":
                yield unit | excerpt | {"author": _likely_author(unit["kind"], unit["name"])}


def _likely_author(kind: str, name: str) -> Author:
    """From the unit alone, which is all that an old result says."""
    return (_SPEAKERS.get(name) if kind == "message" else _AUTHORS.get(kind)) or "application"
