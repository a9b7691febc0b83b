import subprocess
import sys
import time

import pytest


@pytest.fixture
def write_scenario(tmp_path):
    """Call with the rows of tasks.csv. The images are the ILR-SA paper's worked example: P, Q, R and S."""

    def write(tasks, nodes="{name: n, cpu: 1, memory: 1 GB, cache: 8 MB, bandwidth: 1 MB/s}", more=""):
        sizes = {"a": 4, "b": 2, "c": 1, "d": 3, "e": 1}
        images = {"P": "ab", "Q": "de", "R": "abc", "S": "d"}
        rows = [
            f"{i},{n},{layer},{sizes[layer]}" for i, stack in images.items() for n, layer in enumerate(stack)
        ]
        (tmp_path / "layers.csv").write_text("\n".join(["image,position,digest,size_mb", *rows]))
        (tmp_path / "tasks.csv").write_text("\n".join(line.strip() for line in tasks.strip().splitlines()))
        path = tmp_path / "scenario.yaml"
        path.write_text(
            f"nodes: [{nodes}]\nimages: {{file: layers.csv}}\nworkload: {{file: tasks.csv}}\n"
            + (more if "scale" in more else more + "\nscale: {size: 0.1, time: 0.05}")
        )
        return path

    return write


@pytest.fixture
def start_cli():
    """Starts `testbed` with these arguments. Whatever still runs at the test's end is killed."""
    processes = []

    def start(*arguments):
        command = [sys.executable, "-m", "testbed.cli", *map(str, arguments)]
        processes.append(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


@pytest.fixture
def wait_for_event():
    """Waits until a run's directory has recorded an event of this kind."""
    from controller import event_file

    def wait(folder, kind):
        deadline, path = time.monotonic() + 120, folder / event_file.NAME
        while not (path.exists() and kind in event_file.load(path)[1::6]):
            assert time.monotonic() < deadline, f"no {kind} event"
            time.sleep(0.1)

    return wait
