"""A real Dovecot on loopback, with LMTP, IMAP and optional TLS.

    with Dovecot(tls=True) as dovecot:
        dovecot.lmtp_port, dovecot.imap_port, dovecot.imaps_port, dovecot.ca_file

Any user name logs in with PASSWORD, as a password or as an XOAUTH2 token, and has its own mail.
It is whichever of 2.3 and 2.4 is installed. Settings are written for 2.3, and respelt for 2.4.
"""

import contextlib
import json
import os
import re
import signal
import subprocess
import threading
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer

import trustme
from imapclient import IMAPClient

from support.servers import Server, deployed, free_port, program, require

PASSWORD = "correct-horse-battery"
NOBODY = 65534

HEAD_2_3 = """
disable_plaintext_auth = no
passdb {{
  driver = static
  args = password={password} nodelay=yes
}}
userdb {{
  driver = static
  args = uid={nobody} gid={nobody} home={root}/home/%u allow_all_users=yes
}}
"""

HEAD_2_4 = """
dovecot_config_version = 2.4.0
dovecot_storage_version = 2.4.0
auth_allow_cleartext = yes
oauth2 {{
  introspection_mode = auth
  introspection_url = http://127.0.0.1:{token_port}/
  username_validation_format = %{{event:user}}
  active_attribute = active
  active_value = true
}}
passdb static {{
  password = {password}
  fields {{
    nodelay = yes
  }}
}}
userdb static {{
  allow_all_users = yes
  fields {{
    uid = {nobody}
    gid = {nobody}
    home = {root}/home/%{{user}}
  }}
}}
"""

CONFIG = """
base_dir = {root}/run
state_dir = {root}/state
log_path = {root}/log
listen = 127.0.0.1
protocols = imap lmtp
hostname = dovecot.example.org
postmaster_address = postmaster@example.org
mail_location = maildir:~/Maildir
mail_fsync = never
first_valid_uid = 1
mail_max_userip_connections = 100
auth_username_chars =
auth_mechanisms = plain login xoauth2
auth_failure_delay = 0
{tls}
namespace inbox {{
  inbox = yes
  separator = {separator}
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {imap_port}
  }}
  inet_listener imaps {{
    port = {imaps_port}
  }}
}}
service lmtp {{
  inet_listener lmtp {{
    port = {lmtp_port}
  }}
}}
{settings}
"""

QUOTA = """
protocol lmtp {
  mail_plugins = $mail_plugins quota
}
plugin {
  quota = maildir
  quota_rule = *:storage=50k
  quota_grace = 0
}
"""

# Only what the tests use. Dovecot refuses to start on anything that is missing here.
RESPELLINGS = {
    r"(?:mail_)?location = (\w+):([^:\s]+)": r"mail_driver = \1\nmail_path = \2",
    r":LAYOUT=": r"\nmailbox_list_layout = ",
    r"ssl_(cert|key) = <": r"ssl_server_\1_file = ",
    r"(?s)\bplugin \{(.*?)\}": r"\1",
    r"mail_plugins = zlib": r"mail_plugins = mail_compress",
    r"mail_plugins = (?:\$mail_plugins )?(\w+)": r"mail_plugins {\n\1 = yes\n}",
    r"zlib_save": r"mail_compress_write_method",
    r"mail_crypt_global_public_key = <": r"crypt_global_public_key_file = ",
    r"mail_crypt_save_version = 2": r"",
    r"quota = maildir": r"quota user {\n}",
    r"quota_rule = \*:storage=": r"quota_storage_size = ",
    r"quota_grace": r"quota_storage_grace",
}


@cache
def is_2_4():
    dovecot = program("dovecot", "dovecot-core")
    return not subprocess.check_output([dovecot, "--version"]).startswith(b"2.3.")


def respelt(settings):
    """Settings for 2.3, as the installed Dovecot wants them."""
    if is_2_4():
        for old, new in RESPELLINGS.items():
            settings = re.sub(old, new, settings)
    return settings


class TokenCheck(BaseHTTPRequestHandler):
    """Dovecot 2.4 asks a web server about a token, where 2.3 takes it for a password."""

    def do_GET(self):
        active = self.headers["Authorization"] == f"Bearer {PASSWORD}"
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"active": active, "email": "anyone"}).encode())


@cache
def token_port():
    server = HTTPServer(("127.0.0.1", 0), TokenCheck)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_port


class Dovecot(Server):
    """`settings` is more of dovecot.conf, and overrides what stands above it."""

    def __init__(self, *, tls=False, separator="/", settings=""):
        self.program = program("dovecot", "dovecot-imapd, dovecot-lmtpd and dovecot-sieve")
        require(os.geteuid() == 0, "Dovecot must be started by root")
        super().__init__()
        self.imap_port = self.port
        self.lmtp_port = free_port()
        self.imaps_port = free_port() if tls else 0
        self.lmtp_socket = self.root / "run/lmtp"
        self.ca_file = self.root / "ca.pem"
        self.config = self.root / "dovecot.conf"
        (self.root / "home").mkdir()
        os.chown(self.root / "home", NOBODY, NOBODY)
        config = ((HEAD_2_4 if is_2_4() else HEAD_2_3) + CONFIG).format(
            **vars(self),
            tls=self._certify() if tls else "ssl = no",
            separator=separator,
            password=PASSWORD,
            nobody=NOBODY,
            token_port=is_2_4() and token_port(),
            settings=settings,
        )
        self.config.write_text(respelt(config))

    def _certify(self):
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca_file)
        pem = self.root / "server.pem"
        authority.issue_cert("localhost", "127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
            pem
        )
        return f"ssl = yes\nssl_cert = <{pem}\nssl_key = <{pem}"

    def command(self):
        return [self.program, "-F", "-c", self.config]

    def stop(self):
        """Stop at once, dropping every connection: Dovecot alone would let them linger."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        (self.root / "run/master.pid").unlink(missing_ok=True)

    def maildir(self, user):
        return self.root / "home" / user / "Maildir"

    def login(self, user):
        """An IMAP session, as the user's mail client would have."""
        client = IMAPClient("127.0.0.1", self.imap_port, ssl=False, timeout=30)
        client.plain_login(user, PASSWORD)
        return client

    def mail(self, user):
        """{folder: [message bytes]} for each folder that holds mail, as seen over IMAP."""
        found = {}
        with self.login(user) as client:
            for flags, _, folder in client.list_folders():
                if rb"\Noselect" not in flags and client.select_folder(folder, True)[b"EXISTS"]:
                    fetched = client.fetch(client.search(), ["BODY.PEEK[]"])
                    found[folder] = [message[b"BODY[]"] for message in fetched.values()]
        return found


class SortingDovecot(Dovecot):
    """Dovecot with the files of deploy/dovecot/ installed. kitcat-mail delivers to `url`.

    `script` has values for the settings at the top of the Sieve script: by default, the separator.
    """

    def __init__(self, *, separator="/", script=None, **options):
        super().__init__(separator=separator, **options)
        sieve = deployed("dovecot/kitcat-mail.sieve")
        for name, value in ({"separator": separator} if script is None else script).items():
            sieve = re.sub(rf'(?m)^set "{name}" .*', f'set "{name}" "{value}";', sieve)
        path = self.root / "kitcat-mail.sieve"
        path.write_text(sieve)
        snippet = "dovecot/2.4/95-kitcat-mail.conf" if is_2_4() else "dovecot/95-kitcat-mail.conf"
        changes = {"/etc/dovecot": self.root, "user = kitcat-mail": "user = root"}
        with self.config.open("a") as config:
            config.write(deployed(snippet, changes))
        subprocess.run([program("sievec", "dovecot-sieve"), "-c", self.config, path], check=True)
        self.url = f"lmtp+unix:{self.root}/run/lmtp-kitcat-mail"
