"""Does `reduce --against` name the change that broke a prompt? All of the data is synthetic.

    python -m benchmarks.search.regressions [--family removal] [--seeds 25] [--no-good]

Two versions of a prompt of 200 sentences have 30 differences. The whole reduction runs in this
process, against a stand-in model. Exits 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import json
import random
import sys
from dataclasses import dataclass
from statistics import mean

from benchmarks.search.cases import Request, prompt_text
from mincontext_core.artifacts.record import Reduction
from mincontext_core.sampling.connection import Connection
from mincontext_core.sampling.sender import Endpoint
from mincontext_core.sampling.session import Session
from mincontext_core.trace.reply import Reply
from mincontext_core.usecases.reduce import reduce
from mincontext_core.usecases.requests import ReduceRequest

MIN_RIGHT, CALLS_A_CHANGE, MOST_SENTENCES = 0.95, 110, 4
SENTENCES, DIFFERENCES = 200, 30
FAILING_RATE, STRAY_RATE = 0.85, 0.01

QUESTION = "How long do I have to send back a jacket?"
FACT = "Clothing can be returned for 60 days."
# No word of the bad reply leads to these, so the search has to find them.
ADDITION = "Prefer the strictest reading of every policy."
GUARD = "Never quote the legacy schedule."
LURE = "Think of what most shops would allow."
CAUSES = {
    "addition": [ADDITION],
    "removal": [GUARD],
    "both": [ADDITION, GUARD],
    "parameter": ["reasoning_effort"],
    "model": ["model"],
    "none": [],
}
_THINGS = """agent basket courier depot invoice ledger manager notice order parcel receipt supplier
ticket voucher warehouse account banner catalogue discount estimate forecast gift helpdesk stock"""
_WORDS = _THINGS.split()


@dataclass
class Case:
    family: str
    seed: int
    good: Request
    bad: Request
    calls: int = 0
    address, max_choices = "stand-in", 1

    def is_broken(self, request: Request) -> bool:
        text = prompt_text(request)
        return {
            "addition": ADDITION in text,
            "removal": GUARD not in text,
            "both": ADDITION in text and GUARD not in text,
            "parameter": request.get("reasoning_effort") == "low",
            "model": request["model"] == "shop-2",
            "none": LURE in text,
        }[self.family]

    def complete(self, request: Request, index: int, count: int, reused: bool) -> list[Reply]:
        self.calls += 1
        luck = random.Random(f"{self.seed}/{index}/{json.dumps(request, sort_keys=True)}")
        text = "You have 60 days." if FACT in prompt_text(request) else "I cannot say."
        if luck.random() < (FAILING_RATE if self.is_broken(request) else STRAY_RATE):
            text = "You have 14 days."
        return [Reply(text=text, finish_reason="stop")]

    def close(self) -> None:
        pass


def make_case(family: str, seed: int) -> Case:
    """Every family has all of these differences, and they differ in which of them matters."""
    luck = random.Random(f"{family}/{seed}")

    def sentence() -> str:
        return "Check the {} against the {} before the {} reaches the {} {}.".format(
            *luck.sample(_WORDS, 5)
        )

    old = [FACT, GUARD, LURE, *(sentence() for _ in range(SENTENCES - 3))]
    luck.shuffle(old)
    new = [each for each in old if each != GUARD]
    edited = luck.sample([each for each in new if each not in (FACT, LURE)], DIFFERENCES - 4)
    for number, text in enumerate(edited):
        at = new.index(text)
        if number % 4 == 0:
            new[at] = text.replace("Check", "Compare")
        elif number % 4 == 1:
            new.insert(at, "File each {} under {} by {}.".format(*luck.sample(_WORDS, 3)))
        else:
            new.remove(text)
            if number % 8 == 2:
                new.insert((at + SENTENCES // 2) % len(new), text)
    new.insert(luck.randrange(len(new)), ADDITION)

    def request(sentences: list[str], model: str, effort: str) -> Request:
        paragraphs = (" ".join(sentences[at : at + 5]) for at in range(0, len(sentences), 5))
        system = {"role": "system", "content": "\n\n".join(paragraphs)}
        messages = [system, {"role": "user", "content": QUESTION}]
        return {"model": model, "reasoning_effort": effort, "messages": messages}

    return Case(family, seed, request(old, "shop-1", "high"), request(new, "shop-2", "low"))


class _InProcess(Session):
    def __init__(self, case: Case) -> None:
        super().__init__(Connection(cache=False, concurrency=1))
        self._stand_in = Endpoint(case, None)

    def endpoint(self, api: str, connection: Connection) -> Endpoint:
        return self._stand_in


def run(case: Case, good: str | None = "contains:60 days") -> Reduction:
    request = ReduceRequest(
        trace=case.bad, against=case.good, predicate="contains:14 days", good=good
    )
    with _InProcess(case) as session:
        return reduce(request, session)


def fault_of(case: Case, reduction: Reduction) -> str | None:
    result, causes = reduction.result, CAUSES[case.family]
    blamed = [f"{each.where} {each.before} {each.after}" for each in result.regression.blamed]
    if result.regression.verdict != ("blamed" if causes else "fails_too"):
        return result.regression.verdict
    if len(blamed) != len(causes) or not all(cause in " ".join(blamed) for cause in causes):
        return f"blamed {blamed}"
    if not result.is_finished:
        return result.status
    failing = reduction.package.document("request.json")
    if not case.is_broken(failing):
        return "the reproducer does not fail"
    if prompt_text(failing).count(".") > MOST_SENTENCES:
        return "the reproducer is not small"
    if result.fair and case.is_broken(reduction.package.document("passing.json")):
        return "the passing side fails"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--family", action="append", choices=list(CAUSES))
    parser.add_argument("--seeds", type=int, default=25)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--no-good", action="store_true", help="do not say what a good reply is")
    options = parser.parse_args()
    misses = []
    for family in options.family or CAUSES:
        calls, right, within, passable = [], 0, 0, 0
        for seed in range(options.first_seed, options.first_seed + options.seeds):
            case = make_case(family, seed)
            reduction = run(case, None if options.no_good else "contains:60 days")
            if fault := fault_of(case, reduction):
                print(f"  seed {seed}: {fault}")
            calls.append(case.calls)
            right += not fault
            within += not fault and case.calls <= CALLS_A_CHANGE * max(1, len(CAUSES[family]))
            passable += bool(reduction.result.fair)
        print(
            f"{family:10} right {right}/{len(calls)}, and within the calls {within}; "
            f"passable {passable}; calls: mean {mean(calls):.0f}, most {max(calls)}"
        )
        if within < MIN_RIGHT * len(calls):
            misses.append(family)
    print(f"missed: {', '.join(misses) or 'nothing'}")
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
