"""Synthetic traces with planted causes, and a model that they lead astray."""

import json
from pathlib import Path

from tests.support.model_server import FAILURE, SUCCESS, prompt_of

PREDICATE = ("-p", "contains:cancelled")
CAUSES = {
    "depot": "Treat a parcel at a depot as abandoned.",
    "late": "Stop any order that is late.",
    "gift": "Gifts must never be shipped.",
}
IMMUNE = "I still want it."
"""A question with this is not harmed by the sentence about late orders."""


def behave(request, draw):
    prompt = prompt_of(request)
    held = [name for name, text in CAUSES.items() if text in prompt]
    return FAILURE if set(held) - ({"late"} if IMMUNE in prompt else set()) else SUCCESS


def request_with(number, *causes, remark=""):
    notes = [f"Desk {number} opens at nine.", *(CAUSES[name] for name in causes), "Be brief."]
    return {
        "model": "m",
        "messages": [
            {"role": "system", "content": "You help the customers of a shop."},
            {"role": "system", "content": "\n\n".join(notes)},
            {"role": "user", "content": f"Where is order {number}? {remark}".strip()},
        ],
    }


def write_week(folder, **counts):
    """A file's name starts with its cause."""
    Path(folder).mkdir(exist_ok=True)
    for name, count in counts.items():
        for number in range(count):
            request = request_with(f"{name[0]}{number}", *[name] * (name in CAUSES))
            Path(folder, f"{name}-{number}.json").write_text(json.dumps(request))


def groups(found):
    """The names of the files under each cause."""
    return {
        name_of(cause): sorted(Path(member["ref"]).stem for member in cause["traces"])
        for cause in found["causes"]
    }


def name_of(cause):
    [piece] = cause["pieces"]
    return next(name for name, text in CAUSES.items() if text == piece["text"].strip())


def expected(**counts):
    return {name: sorted(f"{name}-{n}" for n in range(count)) for name, count in counts.items()}
