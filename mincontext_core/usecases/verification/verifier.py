"""Verifying a package, or every item of a dataset."""

from collections.abc import Callable
from dataclasses import dataclass, field

from mincontext_core.artifacts.exporter import DatasetItem, Platform
from mincontext_core.artifacts.package import Package
from mincontext_core.base import plugins
from mincontext_core.base.errors import EndpointError, InputError
from mincontext_core.sampling.connection import Connection
from mincontext_core.sampling.session import Session, fresh_session
from mincontext_core.search.found import stop_reason
from mincontext_core.search.rates import Rate
from mincontext_core.usecases.verification.fix import Fix
from mincontext_core.usecases.verification.outcome import (
    Expectation,
    Verdict,
    Verification,
    Verified,
)
from mincontext_core.usecases.verification.replay import Replay

_OUTAGES_IN_A_ROW = 3
"""One may be about an item's own model. After so many, the other items are not tried."""


@dataclass(kw_only=True)
class Verifier:
    connection: Connection
    expect: Expectation = "fails"
    fix: Fix = field(default_factory=Fix)
    trials: int | None = None
    allow_script: bool = False
    on_item: Callable[[Verified], None] = lambda item: None

    def package(self, package: Package) -> Verification:
        with fresh_session(self.connection) as session:
            item, stop = self._run(DatasetItem(package.origin, None, package), session)
        return self._outcome([item], session, stop)

    def dataset(self, platform: str, dataset: str) -> Verification:
        everything = _items(platform, dataset)
        ours = [item for item in everything if item.package or item.problem]
        if not ours:
            raise InputError(
                f"The dataset {dataset!r} has no item made by mincontext, so nothing was verified."
            )
        done: list[Verified] = []
        ended_by, outages = None, 0
        with fresh_session(self.connection) as session:
            for item in ours:
                if ended_by:
                    done.append(_not_run(item, ended_by))
                    continue
                try:
                    verified, stop = self._run(item, session)
                except InputError as error:
                    verified, stop = _invalid(item, str(error)), None
                outages = outages + 1 if isinstance(stop, EndpointError) else 0
                ended_by = stop if outages in (0, _OUTAGES_IN_A_ROW) else None
                done.append(verified)
                self.on_item(verified)
        return self._outcome(done, session, ended_by, skipped=len(everything) - len(ours))

    def _run(self, item: DatasetItem, session: Session) -> tuple[Verified, BaseException | None]:
        if item.package is None:
            raise InputError(item.problem)
        replay = Replay(item.package, session, self.fix, self.allow_script)
        replay.sample(self.trials)
        verdict, detail = _verdict(replay, item.package.result.rate)
        verified = Verified(
            name=item.id,
            url=item.url,
            verdict=verdict,
            detail=detail,
            failure=str(replay.predicate),
            model=replay.subject.model,
            before=item.package.result.rate,
            after=replay.rate if replay.trials else None,
            reply=replay.telling_reply(),
            warnings=[*replay.subject.trace.warnings, *replay.subject.warnings],
        )
        return verified, replay.stopped_by

    def _outcome(
        self, items: list[Verified], session: Session, stop: BaseException | None, skipped: int = 0
    ) -> Verification:
        return Verification(
            expect=self.expect,
            passed=all(item.verdict == self.expect for item in items),
            items=items,
            skipped=skipped,
            interrupted=isinstance(stop, KeyboardInterrupt),
            cost=session.budget.cost,
        )


def _items(platform: str, dataset: str) -> list[DatasetItem]:
    exporter = plugins.load("exporters", platform)()
    if not isinstance(exporter, Platform):
        raise InputError(f"{platform} keeps no datasets, so there is nothing to verify from it.")
    return list(exporter.items(dataset))


def _verdict(replay: Replay, recorded: Rate | None) -> tuple[Verdict, str | None]:
    rate, stop = replay.rate, replay.stopped_by
    finding = replay.standard.judge(rate)
    if stop and rate.failures:
        return finding, f"Sampling ended early. {stop_reason(stop)}"
    if stop:
        return _stopped(stop), stop_reason(stop)
    if finding == "fixed" and recorded and recorded.samples and not recorded.failures:
        return "unclear", "The package's own samples never failed, so there is no fix to show."
    if finding != "unclear":
        return finding, None
    refused = any(trial.reply.error for trial in replay.trials)
    return "error" if refused else "unclear", replay.why_unclear()


def _stopped(stop: BaseException) -> Verdict:
    return "error" if isinstance(stop, EndpointError) else "unclear"


def _not_run(item: DatasetItem, stop: BaseException) -> Verified:
    detail = f"Not run. {stop_reason(stop)}"
    return Verified(name=item.id, url=item.url, verdict=_stopped(stop), detail=detail)


def _invalid(item: DatasetItem, problem: str) -> Verified:
    return Verified(name=item.id, url=item.url, verdict="invalid", detail=problem)
