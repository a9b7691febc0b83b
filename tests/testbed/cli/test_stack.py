import pytest
import typer
from typer.testing import CliRunner

from testbed.cli import stack as commands
from testbed.stack.diagnosis import judge

app = typer.Typer()
for command in (commands.up, commands.down, commands.doctor):
    app.command()(command)

HEALTHY = {"cgroups": "", "containers": "", "shaping": "", "netem": True, "free_bytes": 3_000_000_000}


def test_up_finds_the_running_stack(stack):
    result = CliRunner().invoke(app, ["up", "--nodes", "1"])
    assert result.exit_code == 0
    assert stack.broker in result.output
    assert stack.password not in result.output


def test_doctor_passes_where_the_stack_runs(stack):
    result = CliRunner().invoke(app, ["doctor"])
    statuses = {line[8:20].strip(): line[:8].strip() for line in result.stdout.splitlines()}
    for subject in ("engine", "Compose", "cgroups", "containers", "shaping"):
        assert statuses.get(subject) == "ok", result.output
    assert result.exit_code == (statuses["disk"] == "failed")


def test_doctor_fails_without_an_engine(tmp_path):
    result = CliRunner().invoke(app, ["doctor"], env={"DOCKER_HOST": f"unix://{tmp_path}/absent"})
    assert result.exit_code == 1
    assert result.output.startswith("failed  engine      No Docker engine")


@pytest.mark.parametrize(
    ("change", "complaints"),
    [
        ({}, {}),
        ({"free_bytes": 2_999_999_999}, {"disk": "failed"}),
        ({"netem": False}, {"netem": "limited"}),
        ({"cgroups": "add cgroup_enable=memory"}, {"cgroups": "failed"}),
        ({"shaping": "modprobe sch_htb"}, {"shaping": "failed"}),
    ],
)
def test_findings(change, complaints):
    assert {f.subject: f.status for f in judge(HEALTHY | change, "2") if f.status != "ok"} == complaints
