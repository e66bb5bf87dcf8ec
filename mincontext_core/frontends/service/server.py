"""Starts the web server and its worker process, and keeps the worker alive."""

import gc
import multiprocessing
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.process import BaseProcess

import uvicorn

from mincontext_core.base.errors import InputError
from mincontext_core.frontends.service.app import create_app
from mincontext_core.frontends.service.config import Config
from mincontext_core.frontends.service.database import Database
from mincontext_core.frontends.service.logs import log, start_logging
from mincontext_core.frontends.service.store import Store
from mincontext_core.sampling.connection import Connection

_RESTART_SECONDS = 1
_LEAVE_SECONDS = 7


def serve(
    host: str, port: int, database_url: str | None, config: Config, flags: Connection, token: str
) -> None:
    """Runs until Ctrl-C or SIGTERM."""
    database = Database(database_url)
    with _listen(host, port) as listener:
        database.prepare()
        app = create_app(Store(database, config.max_queue), config, token)
        # A full collection of all that was imported would be the longest pause in a burst.
        gc.freeze()
        start_logging()
        shown_host = f"[{host}]" if ":" in host else host
        port = listener.getsockname()[1]
        address = f"http://{shown_host}:{port}"
        log.info("Serving on %s, with the database %s", address, database.shown_url)
        # Answers link to their report, so the worker needs an address even if none is configured.
        is_everywhere = host in ("", "0.0.0.0", "::")
        linked = f"http://{socket.gethostname() if is_everywhere else shown_host}:{port}"
        config = config.model_copy(update={"public_url": config.public_url or linked})
        # A request line can hold a link to a shared trace, which is a secret.
        settings = uvicorn.Config(
            app, log_config=None, access_log=False, server_header=False, timeout_graceful_shutdown=3
        )
        # uvicorn raises the signal again when it has stopped, and the worker must be waited for.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt), _worker_kept_alive(database.url, config, flags):
            uvicorn.Server(settings).run([listener])
        log.info("Stopped. Unfinished jobs go on at the next start.")


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise InputError(f"Cannot listen on {host}, port {port}: {reason}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _work(database_url: str, config: Config, flags: Connection) -> None:
    # Ctrl-C reaches both processes, and the web process then stops this one.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    from mincontext_core.frontends.service.worker import work

    work(database_url, config, flags)


@contextmanager
def _worker_kept_alive(database_url: str, config: Config, flags: Connection) -> Iterator[None]:
    stopping = threading.Event()

    def start() -> BaseProcess:
        spawn = multiprocessing.get_context("spawn")
        process = spawn.Process(target=_work, args=(database_url, config, flags))
        process.start()
        log.info("The worker is process %s.", process.pid)
        return process

    def supervise() -> None:
        process = start()
        while not stopping.wait(_RESTART_SECONDS):
            if not process.is_alive():
                log.warning("The worker ended with code %s. Starting another.", process.exitcode)
                process = start()
        process.terminate()
        process.join(config.grace_seconds + _LEAVE_SECONDS)
        process.kill()

    supervisor = threading.Thread(target=supervise)
    supervisor.start()
    try:
        yield
    finally:
        stopping.set()
        supervisor.join()
