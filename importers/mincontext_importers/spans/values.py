"""Loosely typed values, as tracers and exports leave them."""

import json
import math
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from mincontext_core.base.records import Json

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NUMBER = re.compile(r"[0-9]{1,20}(\.[0-9]+)?")


def decoded(value: Any) -> Any:
    """JSON text as its value, also if it was encoded twice. Anything else stays as it is."""
    for _ in range(3):
        if not isinstance(value, str):
            break
        try:
            # Langfuse's exports turn escapes into raw control characters.
            value = json.loads(value, strict=False)
        except ValueError:
            break
    return value


def structure(value: Any) -> Any:
    """Like `decoded`, but text such as `42` or `true` stays text."""
    parsed = decoded(value)
    return parsed if isinstance(parsed, dict | list | str) else value


def as_dict(value: Any) -> Json:
    value = decoded(value)
    return value if isinstance(value, dict) else {}


def one_or_many(value: Any) -> list[Any]:
    """For a field that holds a list, or its only item by itself, or nothing."""
    if isinstance(value, list):
        return value
    return [value] if value else []


def as_list(value: Any) -> list[Any]:
    value = decoded(value)
    return value if isinstance(value, list) else []


def as_name(value: Any) -> str | None:
    """An id or a name. Exports write a missing one as null, as NaN or as an empty string."""
    is_given = isinstance(value, str | int) and not isinstance(value, bool) and value != ""
    return str(value) if is_given else None


def as_number(value: Any) -> int | float | None:
    number = decoded(value)
    if isinstance(number, bool) or not isinstance(number, int | float):
        return None
    return number if abs(number) < 1e300 and math.isfinite(number) else None


def as_text(value: Any) -> str:
    """Text as it is, and a value as frameworks send it to a model: compact JSON."""
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def is_blank(value: Any) -> bool:
    return value is None or value in ("", "{}", "[]", "null", '""', {}, [])


def first(record: Json, *keys: str) -> Any:
    """The value under the first of these keys that has one."""
    return next((record[key] for key in keys if record.get(key) not in (None, "")), None)


def without_nulls(record: Json) -> Json:
    return {key: value for key, value in record.items() if value is not None}


def as_on_the_wire(dumped: Json) -> Json:
    """An SDK's object is dumped with every optional field, and with names such as `schema_`."""
    return {key.removesuffix("_"): value for key, value in without_nulls(dumped).items()}


def snake_case(name: str) -> str:
    return re.sub("(?<=[a-z])([A-Z])", r"_\1", name).lower()


def as_time(value: Any) -> datetime | None:
    """ISO 8601, or seconds to nanoseconds since 1970. A time without a zone is UTC."""
    try:
        if isinstance(value, str) and not _NUMBER.fullmatch(value):
            value = datetime.fromisoformat(value.strip().removesuffix(" UTC"))
        if isinstance(value, datetime):
            return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
        if not (number := as_number(value)):
            return None
        per_second = next(unit for unit in (1, 10**3, 10**6, 10**9) if number < 10**11 * unit)
        return _EPOCH + timedelta(microseconds=number * 10**6 // per_second)
    except (ValueError, OverflowError, StopIteration):
        return None


def under(record: Json, prefix: str) -> Json:
    """The entries whose dotted key starts with `prefix`, without it."""
    start = f"{prefix}."
    return {key[len(start) :]: value for key, value in record.items() if key.startswith(start)}


def numbered(record: Json, prefix: str) -> dict[int, Json]:
    """The keys `prefix.N.rest` as `{N: {rest: value}}`, in the order of N."""
    groups: dict[int, Json] = {}
    for key, value in under(record, prefix).items():
        number, _, rest = key.partition(".")
        if number.isdecimal() and len(number) < 10:
            groups.setdefault(int(number), {})[rest] = value
    return dict(sorted(groups.items()))


def flattened(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Nested attributes under dotted keys. A list of plain values stays a list."""
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for name, member in value.items():
            yield from flattened(member, f"{key}.{name}" if key else str(name))
    elif value is not None and not (isinstance(value, float) and math.isnan(value)):
        yield key, value


def nested(record: Json) -> Json:
    """Dotted keys as nested objects."""
    root: Json = {}
    for key, value in record.items():
        *path, last = key.split(".")
        holder = root
        for name in path:
            if not isinstance(holder.get(name), dict):
                holder[name] = {}
            holder = holder[name]
        holder[last] = value
    return root
