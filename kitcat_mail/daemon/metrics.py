"""The HTTP port for monitoring: /metrics for Prometheus, and /health for a load balancer."""

import socket
import threading
from collections.abc import Callable, Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from itertools import accumulate
from socketserver import ThreadingTCPServer

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from kitcat_mail.config.server import HttpAddress
from kitcat_mail.daemon.outcome import SECONDS_BUCKETS, Counts
from kitcat_mail.daemon.pool import Pool
from kitcat_mail.daemon.status import Status
from kitcat_mail.errors import KitcatError

_RESULTS = ("delivered", "passed on", "deferred", "refused")
_COUNTERS = (
    ("messages", "result", "Messages by result: delivered, passed on, deferred or refused."),
    ("filed", "category", "Delivered messages by category, which is empty for the inbox."),
    ("actions", "action", "Forwards and replies, made and not made."),
)


class Monitor(ThreadingTCPServer, Collector):
    """Binds at once, or raises KitcatError."""

    allow_reuse_address = daemon_threads = True

    def __init__(self, address: HttpAddress, status: Callable[[], Status], pool: Pool) -> None:
        self.status, self._pool = status, pool
        self.registry = CollectorRegistry()
        self.registry.register(self)
        self._thread = threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True)
        self.address_family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        try:
            super().__init__(address, _Request)
        except OSError as error:
            place = f"{address.host}:{address.port}"
            raise KitcatError(f"cannot serve metrics on {place}: {error.strerror}") from None

    def open(self) -> None:
        self._thread.start()

    def close(self) -> None:
        if self._thread.is_alive():
            self.shutdown()
        self.server_close()

    def handle_error(self, request: object, client_address: object) -> None:
        """A client that hangs up is no news."""

    def collect(self) -> Iterator[Metric]:
        status = self.status()
        # Prometheus sees no rise in a series that first appears at 1.
        counts: Counts = {("messages", name, r): 0 for name in status.mailboxes for r in _RESULTS}
        counts |= self._pool.counts()
        for kind, label, text in _COUNTERS:
            counter = CounterMetricFamily(f"kitcat_{kind}", text, labels=("mailbox", label))
            for key, count in counts.items():
                if key[0] == kind:
                    counter.add_metric(key[1:], count)
            yield counter
        limits = [*map(str, SECONDS_BUCKETS), "+Inf"]
        within = accumulate(counts.get(("bucket", str(n)), 0) for n in range(len(limits)))
        yield HistogramMetricFamily(
            "kitcat_message_seconds",
            "Time from the end of a message to our answer.",
            list(zip(limits, within, strict=True)),
            counts.get(("seconds",), 0),
        )
        rules = GaugeMetricFamily("kitcat_rules", "Rules in force.", labels=("mailbox",))
        for name, mailbox in status.mailboxes.items():
            rules.add_metric((name,), mailbox.rules)
        yield rules
        for name, text, value in (
            ("errors", "Problems that `kitcat-mail status` would list.", len(status.errors)),
            ("loaded_timestamp_seconds", "When rules or settings last changed.", status.loaded),
            ("connections", "Clients connected.", self._pool.clients()),
            ("workers", "Worker processes that answer.", status.workers),
        ):
            yield GaugeMetricFamily(f"kitcat_{name}", text, value)


class _Request(BaseHTTPRequestHandler):
    server: Monitor
    timeout = 10

    def do_GET(self) -> None:
        match self.path.partition("?")[0]:
            case "/metrics":
                self._send(
                    HTTPStatus.OK, generate_latest(self.server.registry), CONTENT_TYPE_LATEST
                )
            # A broken rule file is no ill health: its last good version still sorts the mail.
            case "/health" | "/healthz" if self.server.status().workers:
                self._send(HTTPStatus.OK, b"ok\n")
            case "/health" | "/healthz":
                self._send(HTTPStatus.SERVICE_UNAVAILABLE, b"no worker is running\n")
            case _:
                self._send(HTTPStatus.NOT_FOUND, b"there are /metrics and /health\n")

    def do_HEAD(self) -> None:
        self.do_GET()

    def _send(self, code: HTTPStatus, body: bytes, content_type: str = "text/plain") -> None:
        self.send_response(code)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """The log is for mail."""
