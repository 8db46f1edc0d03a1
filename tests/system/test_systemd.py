"""The units of deploy/systemd/, as far as they can be checked without a running systemd."""

import os
import re
import shlex
import socket
import subprocess
import sys

import pytest

from kitcat_mail.daemon.pool import HUNG_SECONDS
from support.cli import run
from support.daemon import Daemon
from support.mail import mail
from support.servers import DEPLOY, deployed, program

PROGRAM = "/opt/kitcat-mail/bin/kitcat-mail"
SERVICES = sorted(path.name for path in (DEPLOY / "systemd").glob("*.service"))
# On systemd's scale of 0 to 100, where it calls anything under 50 "OK".
GREATEST_EXPOSURE = 20


def analyze(*arguments):
    command = [program("systemd-analyze", "systemd"), *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_systemd_finds_no_mistake(tmp_path):
    for path in (DEPLOY / "systemd").iterdir():
        (tmp_path / path.name).write_text(path.read_text().replace(PROGRAM, sys.executable))
    verified = analyze("verify", *tmp_path.iterdir())
    assert verified.returncode == 0, verified.stderr
    assert "kitcat-mail" not in verified.stderr  # an unknown key is only a warning


@pytest.mark.parametrize("name", SERVICES)
def test_each_service_is_confined(name):
    limit = f"--threshold={GREATEST_EXPOSURE}"
    rated = analyze("security", "--offline=true", limit, DEPLOY / "systemd" / name)
    assert rated.returncode == 0, rated.stdout + rated.stderr


@pytest.mark.parametrize("name", SERVICES)
def test_each_service_runs_a_command_that_exists(name, tmp_path):
    unit = deployed(f"systemd/{name}", {"/etc/kitcat-mail": tmp_path})
    _, *arguments = shlex.split(re.search("^ExecStart=(.*)", unit, re.MULTILINE)[1])
    assert f"cannot read {tmp_path}/config.yaml" in run(*arguments, status=1).stderr


def test_the_main_process_says_that_it_is_ready_once_it_takes_mail(tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        name = f"kitcat-mail-test-{os.getpid()}"
        systemd.bind(f"\0{name}")
        systemd.settimeout(60)
        with Daemon(tmp_path, env={"NOTIFY_SOCKET": f"@{name}"}) as daemon:
            assert b"READY=1" in systemd.recv(4096).split(b"\n")
            assert daemon.send(mail())[0][0] == 250


def test_the_watchdog_leaves_time_to_replace_a_worker_that_hangs():
    unit = (DEPLOY / "systemd/kitcat-mail.service").read_text()
    assert int(re.search("^WatchdogSec=(.*)", unit, re.MULTILINE)[1]) > HUNG_SECONDS
