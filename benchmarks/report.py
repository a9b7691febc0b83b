"""How long a report takes to write and to open, and how large it is. Needs Chromium."""

import shutil
import sys
import tempfile
import time

from playwright.sync_api import sync_playwright

import testbed
from testbed.console import format_table
from testbed.report.run import write_run_report

MOST_BYTES, MOST_SECONDS = 15e6, 5
QUIET = "gpu quic background-networking component-update sync"


def scenario(nodes: int, tasks: int) -> testbed.Scenario:
    return testbed.load_scenario("demo", settings={"nodes.count": nodes, "workload.count": tasks})


def main() -> int:
    rows, met = [], True
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        flags = [f"--disable-{name}" for name in QUIET.split()]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        for nodes, tasks in ((4, 50), (100, 50), (4, 100_000), (100, 100_000)):
            result, page = testbed.simulate(scenario(nodes, tasks), "random"), browser.new_page()
            began = time.perf_counter()
            path = write_run_report(result, folder)
            written = time.perf_counter()
            page.goto(path.as_uri())
            page.screenshot(full_page=True)
            opening, size = time.perf_counter() - written, path.stat().st_size
            met &= size < MOST_BYTES and opening < MOST_SECONDS
            rows.append(
                [str(nodes), f"{tasks:,}", *(f"{x:.2f}" for x in (size / 1e6, written - began, opening))]
            )
    print(format_table(["nodes", "tasks", "size (MB)", "write (s)", "open and paint (s)"], rows))
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
