"""`status` and the HTTP port, as deployments and their probes use them."""

import shutil
from urllib.request import ProxyHandler, Request, build_opener

from support.cli import run
from support.daemon import Daemon
from support.servers import free_port

fetch = build_opener(ProxyHandler({})).open


def test_each_result_is_counted_from_zero(serve):
    address = f"127.0.0.1:{free_port()}"
    serve(metrics=address)
    text = fetch(f"http://{address}/metrics").read().decode()
    assert 'kitcat_messages_total{mailbox="default",result="deferred"} 0.0' in text


def test_a_probe_may_ask_for_the_head_alone(serve):
    address = f"127.0.0.1:{free_port()}"
    serve(metrics=address)
    assert fetch(Request(f"http://{address}/health", method="HEAD")).status == 200


def test_the_daemon_is_found_after_the_link_to_its_release_is_swapped(tmp_path):
    daemon, current = Daemon(tmp_path / "1", {"state": str(tmp_path / "var")}), tmp_path / "current"
    shutil.copytree(tmp_path / "1", tmp_path / "2")
    current.symlink_to("1")
    daemon.config = current / "config.yaml"
    with daemon:
        run("status", "-c", tmp_path / "2/config.yaml", status=3)
        current.unlink()
        current.symlink_to("2")
        assert f"process {daemon.process.pid}" in run("status", "-c", daemon.config).stdout
        run("status", cwd=current)
        assert "already running" in run("serve", "-c", daemon.config, status=1).stderr
