"""Lists of piece ids, kept short: `msg1.2-9` stands for `msg1.2` to `msg1.9`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby


def as_ranges(ids: Iterable[str]) -> list[str]:
    ranges, numbers = [], defaultdict(list)
    for owner, _, last in (piece_id.rpartition(".") for piece_id in ids):
        if owner:
            numbers[owner].append(int(last))
        else:
            ranges.append(last)
    for owner, own in numbers.items():
        for _, run in groupby(enumerate(sorted(own)), lambda at: at[1] - at[0]):
            first, *more = (number for _, number in run)
            ranges.append(f"{owner}.{first}-{more[-1]}" if more else f"{owner}.{first}")
    return sorted(ranges)


def in_ranges(ranges: Iterable[str]) -> Iterator[str]:
    for entry in ranges:
        owner, _, last = entry.rpartition(".")
        start, _, end = last.partition("-")
        if start.isdecimal() and end.isdecimal():
            yield from (f"{owner}.{number}" for number in range(int(start), int(end) + 1))
        else:
            yield entry
