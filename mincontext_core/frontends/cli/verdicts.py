"""A verification as the terminal shows it."""

from collections import Counter

from mincontext_core.base.display import counted, one_line
from mincontext_core.frontends.cli.terminal import labelled, table
from mincontext_core.search.rates import Rate
from mincontext_core.usecases.verification.verdicts import Verification, Verified


def package_text(outcome: Verification) -> str:
    [item] = outcome.items
    rows = {
        "Failure": item.failure,
        "Model": item.model,
        "Before": item.before and f"fails {item.before}, as the package records",
        "After": item.after and f"fails {item.after}",
        "Good": item.good_after and f"{item.good}, in {item.good_after}",
        "Reply": item.reply,
        "Spent": outcome.cost,
    }
    unmet = f" Expected: {outcome.expect}." if item.is_decided and not outcome.passed else ""
    return f"{item.sentence()}{unmet}\n\n{labelled(rows.items())}"


def dataset_text(outcome: Verification) -> str:
    rows = [("ITEM", "VERDICT", "BEFORE", "AFTER", "FAILURE")]
    rows += [
        (i.name, i.verdict, _counts(i.before), _counts(i.after), one_line(i.failure or "", 60))
        for i in outcome.items
    ]
    notes = [_note(item) for item in outcome.items if item.verdict != outcome.expect]
    verdicts = Counter(item.verdict for item in outcome.items)
    tally = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
    end = [f"{counted(len(outcome.items), 'item')}: {tally}. Expected: {outcome.expect}."]
    if outcome.skipped:
        end.append(f"Skipped {counted(outcome.skipped, 'item')} that mincontext did not make.")
    return "\n\n".join([table(rows), *notes, "\n".join([*end, f"Spent: {outcome.cost}"])])


def _counts(rate: Rate | None) -> str:
    return f"{rate.failures}/{rate.samples}" if rate else "-"


def _note(item: Verified) -> str:
    reply = f"Reply: {item.reply}" if item.is_decided else None
    return "\n  ".join(filter(None, [f"{item.name}: {item.sentence()}", reply, item.url]))
