"""A package without its credentials, which is shown to fail still."""

from datetime import UTC, datetime

from mincontext_core.artifacts.contents import build_package, with_result
from mincontext_core.artifacts.cxs import Manifest
from mincontext_core.artifacts.package import Package
from mincontext_core.artifacts.result import Result
from mincontext_core.artifacts.sharing import MASKED, without_credentials
from mincontext_core.base.errors import EndpointError, InputError, NotReproducedError
from mincontext_core.base.messages import advice
from mincontext_core.base.notices import Notice
from mincontext_core.predicates import PredicateFile
from mincontext_core.sampling.session import Ledger, Session
from mincontext_core.trace.reply import Reply
from mincontext_core.usecases.verification.replacements import Replacements
from mincontext_core.usecases.verification.rerun import Rerun, lowest_rate

_NOTE = (
    "Credentials were redacted after the reduction. The rate and the replies are those of the "
    "redacted context. Minimality was not checked again."
)
_SAMPLES = 30


def remeasured(package: Package, session: Session, allow_script: bool) -> Package:
    """`package` with the rate and the failing replies that the model gives it now."""
    rerun = Rerun(package, Ledger(session, cached=False), Replacements(), allow_script)
    rerun.sample(_SAMPLES)
    _require_failure(rerun, package.result)
    result = _result(package.result, rerun)
    failing = [trial.reply for trial in rerun.trials if trial.outcome][: len(package.observed) or 1]
    rebuilt = build_package(
        result,
        rerun.candidate.prompt.request,
        PredicateFile.parse(package.predicate, "predicate.json"),
        # A model may make up a credential, or know one that its context no longer holds.
        observed=[Reply.model_validate(without_credentials(each.as_json())) for each in failing],
        manifest=_manifest(package, result, bool(session.connection.cassette)),
        later_results=rerun.candidate.results,
    )
    # Only the failing side is sampled again. The other files are kept as they were redacted.
    names = ("passing.json", "good.jsonl", "turns.json")
    kept = {name: package.files[name] for name in names if name in package.files}
    return with_result(Package(rebuilt.files | kept), result)


def _require_failure(rerun: Rerun, result: Result) -> None:
    rate = rerun.rate
    if not rate.samples:
        raise EndpointError("The redacted context could not be verified. ", rerun.why_unclear())
    if rate.value < lowest_rate(result):
        raise NotReproducedError(
            f"Nothing was exported: with its credentials redacted, the context fails only {rate}. ",
            advice("The failure may depend on them. Revoke them, and pass {allow_secrets}."),
        )


def _result(result: Result, rerun: Rerun) -> Result:
    subject = rerun.subject
    usage = rerun.trials[0].first_sample.reply.usage if result.turns == 1 else None
    size = {
        "tokens": usage.prompt_tokens if usage else rerun.candidate.tokens,
        "estimated": not usage,
    }
    warnings = [*subject.warnings, _NOTE]
    if result.passing:
        warnings.append("The passing side's rates are from before the redaction.")
    if subject.model != result.model:
        warnings.append(f"The reduction, and the rate of the full context, are of {result.model}.")
    kept = [each for each in result.warnings if each.code != MASKED]
    notices = [Notice.of(text, "redacted", shareable=True) for text in warnings]
    changes = {
        "rate": rerun.rate,
        "minimal": False,
        "api": subject.api,
        "model": subject.model,
        "after": result.after.model_copy(update=size),
        "warnings": [*kept, *(each for each in notices if each not in kept)],
    }
    return result.model_copy(update=changes)


def _manifest(package: Package, result: Result, is_cassette: bool) -> Manifest:
    if "manifest.json" not in package.files:
        raise InputError(f"{package.origin} has no manifest.json.")
    manifest = Manifest.parse(package.document("manifest.json"), f"{package.origin}: manifest.json")
    model = manifest.models[0]
    model.provider = "cassette" if is_cassette else result.api
    model.model = result.model
    model.observed_at = datetime.now(UTC).isoformat(timespec="seconds")
    manifest.notes = " ".join(filter(None, [manifest.notes, _NOTE]))
    return manifest
