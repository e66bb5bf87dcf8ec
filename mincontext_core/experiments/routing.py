"""The API through which a trace is replayed, when the user names none.

That is the trace's own. But a Gemini or Converse trace is often replayed through a gateway or a
local server, which speaks a compatible API instead.
"""

import re
from contextlib import suppress
from urllib.parse import urlsplit

from mincontext_core.apis import APIS
from mincontext_core.apis.clouds import cloud_of, variable
from mincontext_core.base.messages import Message, advice
from mincontext_core.base.records import Api
from mincontext_core.experiments.subject import Subject
from mincontext_core.sampling.cassette import read_cassette
from mincontext_core.sampling.connection import Connection
from mincontext_core.sampling.provider import NotServedError
from mincontext_core.sampling.sender import Prompt
from mincontext_core.sampling.session import Ledger
from mincontext_core.trace.trace import Trace


def replay_api(trace: Trace, connection: Connection, ledger: Ledger | None = None) -> Api:
    """A cassette settles any doubt by what it recorded. With a `ledger`, so does the endpoint,
    whose reply serves as the first trial."""
    apis = _likely_apis(trace, connection)
    if len(apis) == 1:
        return apis[0]
    if connection.cassette:
        recorded = read_cassette(connection.cassette).replies
        held = (api for api in apis if recorded and _full(trace, api, connection).hash in recorded)
        return next(held, apis[0])
    for api in apis:
        with suppress(NotServedError):
            if ledger:
                ledger.sampler(api).draw([(_full(trace, api, connection), range(1))])
            return api
    return apis[0]


def about_the_stand_in(own: Api, api: Api) -> Message:
    said = f"The call was made through {own}, and is replayed through {api}. "
    return Message(said, advice("To replay it as it was sent, pass {api}.", api=own))


def _full(trace: Trace, api: Api, connection: Connection) -> Prompt:
    full = Subject(trace, api=api, model=connection.model).candidate()
    assert full, "nothing was cut"
    return full.prompt


def _likely_apis(trace: Trace, connection: Connection) -> list[Api]:
    own = trace.api
    others = APIS[own].stand_ins(str(trace.request.get("model")))
    if connection.api or not others:
        return [connection.api or own]
    if connection.cassette:
        return [own, *others]
    is_renamed = connection.model and not re.match(APIS[own].own_models, connection.model)
    if not connection.base_url:
        apis = [*others, own] if is_renamed else [own, *others]
        return [next(filter(_is_configured, apis), own)]
    parts = urlsplit(connection.base_url)
    if "openai" in parts.path:
        return [others[-1]]
    if not parts.scheme.startswith("http") or cloud_of(connection.base_url) == "bedrock-mantle":
        return [others[0]]
    if cloud_of(connection.base_url) or re.search(r"googleapis\.com|/v1beta", connection.base_url):
        return [own]
    return [*others, own] if parts.path.strip("/") or is_renamed else [own, *others]


def _is_configured(api: Api) -> bool:
    return bool(variable(*APIS[api].wire.key_variables) or APIS[api].configured_url())
