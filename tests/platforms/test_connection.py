"""Failures that every platform has in common, seen through the two SDKs."""

from email.utils import formatdate
from time import time

import pytest

from mincontext_core.base.errors import EndpointError
from mincontext_core.trace.loading import fetch_trace
from mincontext_importers.platforms.langfuse.client import LangfuseClient
from mincontext_importers.platforms.langsmith.client import LangSmithClient
from tests.platforms.samples import COMPLETION, MESSAGE, REQUEST
from tests.support.fake_langfuse import FakeLangfuse
from tests.support.programs import free_port

URL = {"langsmith": "LANGSMITH_ENDPOINT", "langfuse": "LANGFUSE_BASE_URL"}
KEY = {"langsmith": "LANGSMITH_API_KEY", "langfuse": "LANGFUSE_SECRET_KEY"}


@pytest.fixture(params=["langsmith", "langfuse"])
def fake(request, pauses):
    fake = request.getfixturevalue(request.param)
    fake.name = request.param
    fake.call = fake.add_call(REQUEST, COMPLETION if fake.name == "langsmith" else MESSAGE)
    return fake


def failure(fake, ref=None):
    with pytest.raises(EndpointError) as caught:
        fetch_trace(ref or fake.call, source=fake.name)
    return str(caught.value)


@pytest.mark.parametrize("status", [500, 503, None])
def test_a_short_outage_is_ridden_out(fake, status):
    fake.fail(status=status, times=2, skip=1)
    assert fetch_trace(fake.link(fake.call)).request == REQUEST


def test_a_rate_limit_is_obeyed_in_seconds_or_as_a_date(fake, pauses, caplog):
    fake.fail(status=429, times=1, headers={"Retry-After": "41"})
    fake.fail(status=429, times=1, headers={"Retry-After": formatdate(time() + 30, usegmt=True)})
    assert fetch_trace(fake.link(fake.call)).request == REQUEST
    assert pauses == [41, pytest.approx(30, abs=10)]
    assert "is limiting requests. Waiting 41 s." in caplog.text


def test_a_lasting_rate_limit_outwaits_a_minute_and_then_says_so(fake, pauses):
    fake.fail(status=429)
    assert "still limiting requests" in failure(fake)
    assert 60 < sum(pauses) <= 90


def test_a_wrong_key_is_named_and_not_repeated(fake, monkeypatch):
    monkeypatch.setenv(KEY[fake.name], "wrong-key")
    assert KEY[fake.name] in failure(fake)
    fake.fail(status=401, body={"detail": "wrong-key is invalid"})
    assert "*** is invalid" in failure(fake)


def test_a_key_with_a_pasted_quotation_mark_is_named(fake, monkeypatch):
    monkeypatch.setenv(KEY[fake.name], "“key”")
    assert "a character that no key has" in failure(fake)


def test_an_unreachable_host_is_named_without_its_password(fake, monkeypatch):
    port = free_port()
    monkeypatch.setenv(URL[fake.name], f"http://me:hunter2@127.0.0.1:{port}")
    message = failure(fake)
    assert message.startswith("Cannot reach") and f"at http://127.0.0.1:{port}:" in message
    assert URL[fake.name] in message and "hunter2" not in message


def test_an_address_without_a_scheme_is_named(fake, monkeypatch):
    monkeypatch.setenv(URL[fake.name], fake.url.removeprefix("http://"))
    assert "not an http or https URL" in failure(fake)


@pytest.mark.parametrize("body", [b"<html>Sign in</html>", {"hello": "world"}])
def test_another_service_at_the_address_is_named(fake, body):
    fake.fail(status=200, body=body)
    assert "did not answer as the" in failure(fake)


def test_a_redirect_takes_no_key_to_another_host(fake):
    with FakeLangfuse() as other:
        fake.fail(status=307, headers={"Location": f"{other.url}/api"})
        assert f"redirects to {other.url}" in failure(fake)
        assert not other.requests


def test_the_host_of_a_link_is_never_contacted(fake):
    with FakeLangfuse() as other:
        link = fake.link(fake.call).replace(fake.url, other.url)
        assert fetch_trace(link).source.url.startswith(fake.url)
        fake.fail(status=403)
        assert f"set {URL[fake.name]}={other.url}" in failure(fake, link)
        assert not other.requests


def test_without_a_key_nothing_is_sent_to_a_cloud(monkeypatch):
    monkeypatch.setattr("httpx.Client.send", lambda *_, **__: pytest.fail("A request was sent"))
    monkeypatch.delenv("LANGSMITH_ENDPOINT")
    with pytest.raises(EndpointError, match="Set LANGSMITH_API_KEY"):
        LangSmithClient().request("GET", "/info")
    with pytest.raises(EndpointError, match="Set LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY"):
        LangfuseClient()
