"""Commands whose standard streams are closed, full or no longer read."""

import os
import subprocess

import pytest

from support.cli import COMMAND
from support.folders import sorted_mail, write, write_maildir
from support.mail import mail

COMMANDS = [
    "--help",
    "init site",
    "train",
    "evaluate --rules rules",
    "classify -",
    "explain -",
    "check",
    "status",
    "sort",
    "rollback --list",
]


@pytest.fixture
def shell(tmp_path):
    """Gives the exit status and the lines on stderr. {pipe} is one that nobody reads."""
    write_maildir(tmp_path / "Mail", sorted_mail(5))
    write(tmp_path / "config.yaml", b"deliver: maildir:Mail")
    write(tmp_path / "rules/billing.rules", b"refund -> billing")
    unread, pipe = os.pipe()
    os.close(unread)

    def shell(line):
        done = subprocess.run(
            ["bash", "-c", f'"$@" {line.format(pipe=pipe)}', "bash", *COMMAND],
            input=mail("refund"),
            cwd=tmp_path,
            env=os.environ | {"PYTHONUNBUFFERED": ""},
            pass_fds=[pipe],
            capture_output=True,
            timeout=300,
        )
        lines = done.stderr.decode().splitlines()
        return done.returncode, [line for line in lines if not line.endswith("...")]

    yield shell
    os.close(pipe)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_closed_stdout_is_an_error_of_one_line(shell, command):
    assert shell(f"{command} >&-") == (1, ["error: stdout: Bad file descriptor"])


@pytest.mark.parametrize("command", ["--help", "train", "classify -"])
def test_a_full_stdout_is_an_error_and_a_closed_pipe_is_not(shell, command):
    assert shell(f"{command} >/dev/full") == (1, ["error: stdout: No space left on device"])
    assert shell(command + " >&{pipe}") == (141, [])


def test_a_closed_stdin_matters_only_if_it_is_read(shell):
    assert shell("classify - <&-") == (1, ["error: stdin is closed"])
    assert shell("check <&-") == (0, [])


@pytest.mark.parametrize("stderr", ["2>&-", "2>/dev/full", "2>&{pipe}"])
def test_a_useless_stderr_changes_nothing(shell, stderr):
    assert shell(f"train {stderr}") == (0, [])
    assert shell(f"train --trees 1 {stderr}") == (2, [])


@pytest.mark.parametrize("streams", ["<&-", ">&-", ">&{pipe}", ">/dev/full 2>&1", "<&- >&- 2>&-"])
def test_filter_has_the_mail_kept_if_it_cannot_pass_it_on(shell, streams):
    assert shell(f"filter {streams}")[0] == os.EX_TEMPFAIL
