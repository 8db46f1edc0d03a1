from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import yaml

from support.daemon import Daemon
from support.dovecot import PASSWORD, SortingDovecot
from support.postfix import Postfix
from support.servers import deployed
from support.sink import Sink

RULES = {"billing": "refund -> billing", "Entwürfe": "entwurf -> Entwürfe"}
# Dovecot 2.3 has no user name beyond ASCII, so a site gives such an address an alias.
ALIASES = "jörg@example.org joerg@example.org\n"


@pytest.fixture
def site(tmp_path):
    """Starts Postfix, kitcat-mail and Dovecot as in deploy/. `outside` stands for the internet."""

    def site(
        *, content_filter=False, addresses=(), routes=None, dovecot_settings="", postfix_settings=""
    ):
        outside = running.enter_context(Sink(enable_SMTPUTF8=True))
        dovecot = running.enter_context(SortingDovecot(settings=dovecot_settings))
        postfix = Postfix(dovecot, outside.port, ALIASES)
        with (postfix.etc / "main.cf").open("a") as main:
            main.write(postfix_settings)
        daemon = Daemon(tmp_path, rules=RULES)
        paths = {"/var/lib/kitcat-mail": tmp_path}
        ports = {25: postfix.port, 143: dovecot.imap_port}
        ports |= {8024: daemon.lmtp_port, 8025: daemon.smtp_port}
        if content_filter:
            ports[10026] = postfix.install_filter(daemon.smtp_port)
            config = deployed("content-filter/config.yaml", paths, ports)
        else:
            postfix.install_transport(daemon.lmtp_port)
            paths |= {"/run/dovecot": dovecot.root / "run", "/etc/kitcat-mail": tmp_path}
            config = deployed("config.yaml", paths, ports)
        if addresses:
            postfix.sort_only(*addresses)
        (tmp_path / "imap-password").write_text(PASSWORD)
        (tmp_path / "thanks.txt").write_text("Thank you.\n")
        daemon.configure(**yaml.safe_load(config), routes=routes)
        running.enter_context(postfix)
        running.enter_context(daemon)
        return SimpleNamespace(outside=outside, dovecot=dovecot, postfix=postfix, daemon=daemon)

    with ExitStack() as running:
        yield site
