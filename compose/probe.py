"""Run by `testbed doctor` in a container made as a node is: tries what a run needs, and reports."""

import asyncio
import json
import os
import shutil
from pathlib import Path

from node_agent.runtime import ContainerSpec, Hold, Runtime
from registry.shaping import Shaper
from registry.tc import Link
from workloads.errors import PlatformError

# Reserved for documentation. It only goes into a filter: nothing is sent.
ANY_NODE = "192.0.2.1"


async def container_problem(runtime: Runtime, layer: Path) -> str:
    layer.mkdir()
    spec = ContainerSpec([layer], cpu=0.5, memory=64 * 2**20, program=Hold(0.01))
    ending = await runtime.run(spec, started=lambda _: None)
    return "" if ending.status == "done" else ending.reason


def main(store: Path) -> None:
    runtime = Runtime(store / "runtime")
    runtime.prepare()
    findings = {
        "cgroups": " ".join(runtime.problems()),
        "containers": asyncio.run(container_problem(runtime, store / "layer")),
        "shaping": "",
        "netem": False,
        "free_bytes": shutil.disk_usage(store).free,
    }
    try:
        shaper = Shaper()
        shaper.configure("probe", {ANY_NODE: Link(1e6)})
        findings["netem"] = shaper.supports_netem()
    except PlatformError as error:
        findings["shaping"] = str(error)
    print(json.dumps(findings))


if __name__ == "__main__":
    main(Path(os.environ["TESTBED_STORE"]))
