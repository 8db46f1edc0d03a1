"""The names that `kitcat_mail` offers to programs."""

import subprocess
import sys

import kitcat_mail


def test_each_public_name_loads():
    assert all(getattr(kitcat_mail, name) for name in kitcat_mail.__all__)


def test_a_type_checker_knows_the_public_names_and_no_others(tmp_path):
    (tmp_path / "user.py").write_text("from kitcat_mail import Classifier, Clasifier, Reason\n")
    command = [sys.executable, "-m", "mypy", "--follow-imports=skip", kitcat_mail.__file__]
    done = subprocess.run([*command, "user.py"], cwd=tmp_path, capture_output=True, text=True)
    (error,) = [line for line in done.stdout.splitlines() if line.startswith("user.py")]
    assert 'has no attribute "Clasifier"' in error
