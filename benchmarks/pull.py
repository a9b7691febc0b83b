"""A cold, unthrottled pull and unpack of a 100 MB, 10,000-file image: the layer store against `docker pull`.

Run as root from the checkout, with an engine on this host: `python -m benchmarks.pull`.
Exits with 1 unless the store is twice as fast and its memory does not grow with the image.
"""

import gzip
import random
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from registry.client import RegistryClient
from tests.registry.rig import archive, describe, entry, image, push, real_registry, run

REPOSITORY = "benchmark/pull"
REPEATS = 5
# A process of its own, so that its peak memory is the store's alone. Like the engine, it is up before timing.
PULL = f"""
import re, sys, time
from pathlib import Path
from node_agent.store import LayerStore
from registry.client import RegistryClient
url, tag, directory = sys.argv[1:]
client = RegistryClient(url)
store = LayerStore(Path(directory), client)
start = time.perf_counter()
layers = client.resolve("{REPOSITORY}", tag, "linux/amd64").layers
store.fetch("{REPOSITORY}", [(layer.digest, layer) for layer in layers])
seconds = time.perf_counter() - start
print(seconds, re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
store.clear()
"""


def push_image(client, tag, files):
    """One gzip layer of about 10 kB a file, which unpacks to twice that, like ordinary software."""
    draw = random.Random(files)
    entries = []
    for number in range(files):
        if number % 20 == 0:
            entries.append(entry(f"package{number // 20}", kind=tarfile.DIRTYPE, mode=0o755))
        content = draw.randbytes(draw.randrange(17_400)).hex().encode()
        entries.append(entry(f"package{number // 20}/file{number}", content))
    plain = archive(*entries)
    packed = gzip.compress(plain, 1)
    manifest, config = image([describe(packed, plain)])
    push(client, REPOSITORY, packed)
    push(client, REPOSITORY, config)
    client.push_manifest(REPOSITORY, tag, manifest)
    print(f"{files} files: {len(packed) / 1e6:.0f} MB, unpacked {len(plain) / 1e6:.0f} MB")


def store_pull(url, tag, directory):
    """Seconds, and peak resident megabytes."""
    seconds, peak = subprocess.check_output([sys.executable, "-c", PULL, url, tag, directory]).split()
    return float(seconds), int(peak) * 1024 / 1e6


def docker_pull(url, tag):
    name = f"{url.removeprefix('http://')}/{REPOSITORY}:{tag}"
    start = time.perf_counter()
    run(f"docker pull --quiet {name}")
    seconds = time.perf_counter() - start
    run(f"docker rmi {name}")
    return seconds


def main():
    with tempfile.TemporaryDirectory() as folder, real_registry(Path(folder)) as url:
        push_image(RegistryClient(url), "full", 10_000)
        push_image(RegistryClient(url), "tenth", 1_000)
        rounds = [(*store_pull(url, "full", folder), docker_pull(url, "full")) for _ in range(REPEATS)]
        _, small_peak = store_pull(url, "tenth", folder)
    ours, peaks, docker = zip(*rounds, strict=True)
    for name, seconds in (("layer store", ours), ("docker pull", docker)):
        print(f"{name}: median {statistics.median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f})")
    ratio = statistics.median(docker) / statistics.median(ours)
    print(f"{ratio:.1f} times as fast; peak memory {max(peaks):.1f} MB, and {small_peak:.1f} MB for a tenth")
    return int(ratio < 2 or max(peaks) > 1.1 * small_peak)


if __name__ == "__main__":
    sys.exit(main())
