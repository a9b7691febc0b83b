"""The live page as a process, behind Mosquitto with the stack's own access list."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import msgspec
import pandas as pd
import pytest
from paho.mqtt.publish import single
from playwright.sync_api import expect

from node_agent.messages import NodeProgress, Progress, Status
from testbed.live.board import Board
from testbed.report.page import Table, write_page
from tests.testbed.browsing import HOSTILE, chromium, visit

ROOT = Path(__file__).parents[3]
expect.set_options(timeout=30_000)


@contextmanager
def running(command, **options):
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def broker(folder):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "passwords").write_text("node:x\ncontroller:x\nviewer:x\n")
    subprocess.run(["mosquitto_passwd", "-U", folder / "passwords"], check=True)
    lines = [f"listener {port} 127.0.0.1", "user root", f"password_file {folder}/passwords"]
    (folder / "conf").write_text("\n".join([*lines, f"acl_file {ROOT}/compose/mosquitto.acl", ""]))
    with running(["mosquitto", "-c", folder / "conf"], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.02)
        yield port, process


@pytest.fixture
def live(tmp_path, need_tools):
    need_tools("mosquitto", "mosquitto_passwd")
    results = tmp_path / "results"
    write_page(results / "a #1?", HOSTILE[0], HOSTILE[3], [Table("t", "T", pd.DataFrame({"n": [1]}))])
    (tmp_path / "login").write_text(json.dumps({"format": 1, "username": "viewer", "password": "x"}))
    with broker(tmp_path) as (port, mosquitto):

        def publish(role, client, topic, message):
            payload, login = (
                msgspec.json.encode(message) if message else b"",
                {"username": role, "password": "x"},
            )
            single(topic, payload, 1, True, "127.0.0.1", port, client, auth=login)

        settings = {"TESTBED_BROKER": f"mqtt://127.0.0.1:{port}", "TESTBED_CREDENTIALS": f"{tmp_path}/login"}
        command = [sys.executable, "-m", "testbed.live", "--port", "0", "--results", results]
        with running(command, env=os.environ | settings, stdout=subprocess.PIPE) as page:
            url = page.stdout.readline().split()[-1]
            yield SimpleNamespace(
                url=url, results=results, publish=publish, mosquitto=mosquitto, process=page
            )


def status_of(live, path, method="GET", **headers):
    with closing(HTTPConnection(urlsplit(live.url).netloc)) as connection:
        connection.request(method, path, headers=headers)
        return connection.getresponse().status


def test_the_page_follows_nodes_and_a_run_without_reloading(live, need_tools):
    with chromium(need_tools) as browser:
        page, requests, faults = visit(browser, live.url)
        runs, agents = page.locator("#runs"), page.locator("#agents")
        live.publish("viewer", "forged", "node/forged/status", Status("forged"))
        live.publish(
            "node", "a1", "node/a1/status", Status("a1", name=HOSTILE[0], context={"host_busy": 0.25})
        )
        expect(agents).to_contain_text("25%")
        assert HOSTILE[0] in agents.inner_text() and "forged" not in agents.inner_text()

        node = NodeProgress(HOSTILE[0], "a1", 2, 5, True, 10**8, 10**9, 3 * 10**8)
        for finished in (3, 4):
            live.publish(
                "controller", "c", "run/r/progress", Progress("r", "s", "p", 9, finished, 10, [node])
            )
            expect(runs).to_contain_text(f"{finished} of 10 tasks")
        assert all(
            words in runs.inner_text() for words in (HOSTILE[0], "2 running, 5 queued", "100 MB of 1.00 GB")
        )
        live.publish("controller", "c", "run/r/progress", None)
        expect(runs).to_contain_text("No run is in progress")

        live.mosquitto.terminate()
        expect(runs).to_contain_text("The broker cannot be reached")
        assert "a1" not in agents.inner_text()

        assert HOSTILE[3] in page.inner_text("#reports")
        page.get_by_role("link", name=HOSTILE[0]).click()
        expect(page.locator("h1")).to_have_text(HOSTILE[0])
        assert not faults and all(url.startswith(live.url) for url in requests)

        page.goto(live.url)
        live.process.terminate()
        expect(page.locator("#gone")).to_be_visible()
        assert live.process.wait() == 0


def test_only_reports_and_their_exports_are_served_and_only_to_this_machine(live):
    folder, outside = live.results / "a #1?", live.results.parent / "outside"
    write_page(outside, "t", "a", [])
    (folder / "tasks.csv").touch()
    (folder / "figures/notes.txt").touch()
    (folder / "figures/link.csv").symlink_to(live.results.parent / "login")
    (live.results / "link").symlink_to(outside)
    here = "/reports/a%20%231%3F"
    assert [status_of(live, path) for path in ("/", f"{here}/report.html", f"{here}/figures/t.csv")] == [
        200
    ] * 3
    refused = [f"{here}/{name}" for name in ("", "tasks.csv", "figures/notes.txt", "figures/link.csv", "%00")]
    refused += [
        f"/reports/{way}/report.html"
        for way in ("../outside", "%2e%2e%2foutside", outside, "link", "x" * 999)
    ]
    assert {path: status_of(live, path) for path in refused} == dict.fromkeys(refused, 404)
    hosts = {"localhost:1": 200, "example.org": 403, "127.0.0.1.example.org": 403, "": 403}
    assert {host: status_of(live, "/", Host=host) for host in hosts} == hosts
    assert status_of(live, "/", "POST") == 501


@pytest.mark.parametrize(
    "payload", [b"", b"{", b'{"state": 1}', b'{"name": "\xff"}', b'{"x":' + b"[" * 10**5], ids=range(5)
)
def test_an_empty_or_unreadable_status_removes_only_that_agent(payload):
    board = Board()
    for name in "ab":
        board.receive(f"node/{name}/status", b"{}")
    board.receive("node/a/status", payload)
    assert list(board.agents) == ["b"]
