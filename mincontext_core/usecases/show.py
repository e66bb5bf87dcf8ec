"""Looking at a trace: its tree of units, or its request."""

from mincontext_core.apis.conversion import convert
from mincontext_core.base.records import Api, Json
from mincontext_core.experiments.subject import Subject
from mincontext_core.usecases.interface import QUIET, Listener
from mincontext_core.usecases.load import LoadRequest, load


class ShowRequest(LoadRequest):
    api: Api | None = None
    keep: tuple[str, ...] = ()
    free: tuple[str, ...] = ()


def show_units(request: ShowRequest, listener: Listener = QUIET) -> Subject:
    subject = Subject(
        load(request, listener), api=request.api, keep=request.keep, free=request.free
    )
    for warning in subject.warnings:
        listener.warn(warning)
    return subject


def show_body(request: ShowRequest, listener: Listener = QUIET) -> Json:
    trace = load(request, listener)
    body, warnings = convert(trace.request, trace.api, request.api or trace.api)
    for warning in warnings:
        listener.warn(warning)
    return body
