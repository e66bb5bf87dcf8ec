"""Looking at a trace: its tree of units, or its request."""

from mincontext_core.apis.conversion import convert
from mincontext_core.artifacts.regression import Difference
from mincontext_core.base.errors import InputError
from mincontext_core.base.records import Json
from mincontext_core.experiments.subject import Subject
from mincontext_core.patches import Patch, apply_patch
from mincontext_core.trace.trace import Trace
from mincontext_core.usecases.against import compare, counterpart, described, good_runs
from mincontext_core.usecases.interface import QUIET, Listener
from mincontext_core.usecases.load import load
from mincontext_core.usecases.requests import ShowRequest


def show_units(request: ShowRequest, listener: Listener = QUIET) -> Subject:
    trace = _patched(request, listener)
    subject = Subject(trace, api=request.api, keep=request.keep, free=request.free)
    for warning in subject.warnings:
        listener.warn(warning)
    return subject


def differences_from(bad: Subject, request: ShowRequest, listener: Listener) -> list[Difference]:
    if request.against is None:
        return []
    good = counterpart(good_runs(request, bad.trace, listener), bad.trace)
    return [described(delta) for delta in compare(bad, good, listener).deltas]


def show_body(request: ShowRequest, listener: Listener = QUIET) -> Json:
    trace = _patched(request, listener)
    body, warnings = convert(trace.request, trace.api, request.api or trace.api)
    for warning in warnings:
        listener.warn(warning)
    return body


def _patched(request: ShowRequest, listener: Listener) -> Trace:
    trace = load(request, listener)
    if request.patch is None:
        return trace
    patched = apply_patch(Patch.of(request.patch), trace)
    if not patched.changes:
        raise InputError(" ".join(patched.warnings()))
    for warning in patched.warnings():
        listener.warn(warning)
    return patched.trace
