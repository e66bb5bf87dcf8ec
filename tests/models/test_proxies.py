"""Behind a company's proxy, with its own certificate authority."""

import os
import select
import socket
import socketserver
import ssl
import threading

import pytest
import trustme

from tests.reduction.test_reproduce_script import reproduce
from tests.support.model_server import ModelServer, fails_with
from tests.support.reducing import CAUSE, reduce_arguments


@pytest.fixture(autouse=True)
def _no_settings_of_this_machine(monkeypatch):
    for name in list(os.environ):
        if name.upper().endswith(("_PROXY", "_CA_BUNDLE")) or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)


@pytest.mark.parametrize("variable", ["REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"])
def test_a_companys_authority(cli, monkeypatch, variable):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path("company.pem")
    model = ModelServer(fails_with(CAUSE))
    model.socket = context.wrap_socket(model.socket, server_side=True)
    url = ("--base-url", model.base_url.replace("http", "https"))
    with model:
        untrusted = cli(*reduce_arguments(model, *url))
        monkeypatch.setenv(variable, "company.pem")
        assert cli(*reduce_arguments(model, *url)).exit_code == 0
        assert reproduce(*url).returncode == 0
    assert (untrusted.exit_code, "REQUESTS_CA_BUNDLE" in untrusted.stderr) == (4, True)


class Socks(socketserver.BaseRequestHandler):
    """SOCKS5 with no authentication. Whatever is asked for, it connects to the fake model."""

    def handle(self):
        client = self.request
        for answer in (b"\x05\x00", b"\x05\x00\x00\x01" + bytes(6)):
            client.recv(512)
            client.sendall(answer)
        self.server.connections += 1
        with socket.create_connection(self.server.target) as model:
            other = {client: model, model: client}
            while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


def test_a_socks_proxy(cli, monkeypatch):
    with (
        ModelServer(fails_with(CAUSE)) as model,
        socketserver.ThreadingTCPServer(("127.0.0.1", 0), Socks) as proxy,
    ):
        proxy.target, proxy.connections = model.server_address, 0
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{proxy.server_address[1]}")
        run, script = cli(*reduce_arguments(model)), reproduce("--base-url", model.base_url)
        proxy.shutdown()
    assert (run.exit_code, proxy.connections > 0) == (0, True)
    assert (script.returncode, "mincontext verify" in script.stderr) == (2, True)


def test_a_proxy_of_an_unknown_kind_gets_one_message(cli, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks4://127.0.0.1:9")
    with ModelServer(fails_with(CAUSE)) as model:
        run = cli(*reduce_arguments(model))
    assert (run.exit_code, "ALL_PROXY" in run.stderr) == (2, True)


@pytest.mark.parametrize("exempt", ["", "127.0.0.1"])
def test_a_proxy_that_is_down_is_not_taken_for_the_model(cli, monkeypatch, exempt):
    monkeypatch.setattr("mincontext_core.sampling.sender.FIRST_BACKOFF_SECONDS", 0.0001)
    monkeypatch.setenv("ALL_PROXY", "http://127.0.0.1:9")
    monkeypatch.setenv("NO_PROXY", exempt)
    with ModelServer(fails_with(CAUSE)) as model:
        run = cli(*reduce_arguments(model, "--base-url", "http://127.0.0.1:9/v1"))
    assert (run.exit_code, "through the proxy" in run.stderr) == (4, not exempt)
