"""The example of real software, from the build to a run. The engine's build cache keeps the packages."""

import re
import shlex
import subprocess
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

import testbed
from registry.mirror import MIRROR_REPOSITORY
from testbed.images import mirror_images
from tests.registry.conftest import needs_root
from tests.registry.rig import run

EXAMPLE = Path(__file__).parents[2] / "examples" / "debian"
# Prints, for each folder of the root, the number of entries below it and a hash of all that they hold.
SURVEY = """
import hashlib, os, stat
def survey(path, found, inodes):
    s = os.lstat(path)
    found.append([path, s.st_mode, s.st_uid, s.st_gid, os.listxattr(path, follow_symlinks=False)])
    if stat.S_ISDIR(s.st_mode):
        for name in sorted(os.listdir(path)):
            survey(path + "/" + name, found, inodes)
    elif stat.S_ISLNK(s.st_mode):
        found[-1].append(os.readlink(path))
    else:
        content = hashlib.sha256(open(path, "rb").read()).hexdigest()
        found[-1] += [content, s.st_mtime, inodes.setdefault(s.st_ino, path)]
    return found
for name in sorted(set(os.listdir("/")) - {"dev", "proc", "sys"}):
    found = survey("/" + name, [], {})
    print(name, len(found), hashlib.sha256(ascii(found).encode()).hexdigest())
"""


@pytest.fixture(scope="module")
def mirrored(stack, engine):
    """Built under names of the tests' own, so that the user's `example/…` stay as they are."""
    subprocess.run([EXAMPLE / "build.sh", "testbed-test"], check=True, env=engine.environment)
    names = ["base", "python", "words", "numpy", "solver"]
    images = mirror_images([f"testbed-test/{name}" for name in names], engine=True)
    return {image.name.repository.partition("/")[2]: image for image in images}


@needs_root
def test_the_example_runs_and_a_task_sees_the_tree_that_umoci_gives(mirrored, stack, need_tools, tmp_path):
    need_tools("skopeo", "umoci")
    for name in ("scenario.yaml", "tasks.csv"):
        (tmp_path / name).write_text((EXAMPLE / name).read_text().replace("example/", "testbed-test/"))
    scenario = testbed.load_scenario(tmp_path / "scenario.yaml", settings={"nodes.bandwidth": "50 MB/s"})
    stacks = {name.partition("/")[2]: image.stack for name, image in scenario.images.items()}
    assert stacks["base"] == stacks["solver"][:1] and stacks["numpy"] == stacks["solver"][:3]
    assert stacks["python"] == stacks["words"][:2] == stacks["solver"][:2]
    survey = replace(scenario.tasks[-1], name="survey", command=shlex.join(["-B", "-c", SURVEY]))
    result = testbed.run(replace(scenario, tasks=[*scenario.tasks, survey]), "round-robin")
    rows = result.tasks.set_index("task")
    assert set(rows.status) == {"done"}, rows.reason

    login = f"--src-tls-verify=false --src-creds {stack.registry_username}:{stack.registry_password}"
    source = (
        f"docker://{stack.registry.removeprefix('http://')}/{MIRROR_REPOSITORY}@{mirrored['solver'].digest}"
    )
    run(f"skopeo --insecure-policy copy --quiet {login} {source} oci:{tmp_path}/image:solver")
    run(f"umoci raw unpack --image {tmp_path}/image:solver {tmp_path}/root")
    expected = subprocess.check_output(
        ["chroot", tmp_path / "root", "python3", "-B", "-c", SURVEY], text=True
    )
    assert rows.output["survey"] == expected
    assert sum(int(line.split()[1]) for line in expected.splitlines()) > 5000

    assert rows.output["release"] == (tmp_path / "root/etc/debian_version").read_text()
    assert rows.output["sum"] == "5050\n"
    assert rows.output["rod"] == rows.output["fine-rod"] == "peak 0.1250\n"
    for task, name in (("gpl", "GPL-3"), ("apache", "Apache-2.0")):
        text = (tmp_path / "root/usr/share/common-licenses" / name).read_text().lower()
        counts = Counter(re.split("[^a-z]+", text)).most_common(3)
        assert rows.output[task] == "".join(f"{word} {count}\n" for word, count in counts)
