"""What `testbed lab` does to a whole lab. Each operation reports on every host, whichever of them fail."""

import shutil
import threading
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NoReturn

from controller.real.crew import Crew, Outbid, objection_to
from controller.real.pool import agents_of, survey
from controller.real.switchboard import Switchboard
from node_agent.messages import Status
from node_agent.mqtt import Broker
from testbed import stack
from testbed.lab import agents, servers, ssh
from testbed.lab.checks import ARCHITECTURES, Facts, gather, judge_host
from testbed.lab.credentials import ensure_credentials, load_credentials
from testbed.lab.inventory import Host, Inventory
from testbed.stack.diagnosis import Finding, diagnose
from testbed.stack.life_cycle import Progress
from workloads.errors import InputError, PlatformError
from workloads.model import Node

JOIN_SECONDS = 90
"""For an agent to start and connect, on a slow board with a cold disk."""
_SERVERS_NEED = ("engine", "Compose", "node image", "node", "shaping", "netem", "disk")


def check_servers(lab: Inventory, progress: Progress) -> Iterator[Finding]:
    """Whether the controlling machine can serve the lab."""
    try:
        servers.check_address(lab)
    except PlatformError as error:
        yield Finding("address", "failed", str(error))
    else:
        yield Finding("address", "ok", lab.address)
    yield from (finding for finding in diagnose(progress=progress) if finding.subject in _SERVERS_NEED)


def check(lab: Inventory, hosts: Sequence[Host], accept_new_keys: bool = False) -> dict[str, list[Finding]]:
    """Each host's findings. Nothing on a host is changed."""
    found = ssh.on_each(
        hosts, lambda host: list(judge_host(host, gather(host, accept_new_keys), lab.project))
    )
    return {
        name: [Finding("ssh", "failed", str(result))] if isinstance(result, PlatformError) else result
        for name, result in found.items()
    }


def deploy(
    lab: Inventory,
    hosts: Sequence[Host],
    progress: Progress = lambda _: None,
    *,
    accept_new_keys: bool = False,
    only_installed: bool = False,
) -> list[Finding]:
    """Brings the servers and the hosts' agents to the installed version, and sees each agent join."""
    if only_installed and load_credentials(lab) is None:
        raise InputError(f"{lab.path.name} has not been deployed from here; run `testbed lab deploy` first")
    progress(f"Checking {len(hosts)} host{'s' * (len(hosts) > 1)}")
    checked = ssh.on_each(hosts, lambda host: _checked(lab, host, accept_new_keys))
    outcomes: dict[str, str | PlatformError] = {
        n: e for n, e in checked.items() if isinstance(e, PlatformError)
    }
    facts = {
        name: found
        for name, found in checked.items()
        if not isinstance(found, PlatformError) and (found["lab"] or not only_installed)
    }
    if facts:
        outcomes |= _install(lab, [host for host in hosts if host.name in facts], facts, progress)
    absent = "It has no agent. `testbed lab deploy` installs one."
    return [
        _finding(host.name, outcomes[host.name])
        if host.name in outcomes
        else Finding(host.name, "limited", absent)
        for host in hosts
    ]


def status(lab: Inventory, hosts: Sequence[Host]) -> list[Finding]:
    """What each agent announces. Only a host whose agent is silent is asked over SSH."""
    members = survey(stack.broker_of(servers.reach(lab)), _has_sender)
    announced, version = agents_of(members), _version(members)
    silent = ssh.on_each([host for host in hosts if host.name not in announced], _explain_silence)
    return [
        _finding(host.name, silent.get(host.name) or _describe(announced[host.name], version))
        for host in hosts
    ]


def remove(lab: Inventory, hosts: Sequence[Host], everything: bool) -> list[Finding]:
    """Removes the hosts' agents; with `everything`, the servers and the credentials too."""
    outcomes = ssh.on_each(hosts, lambda host: ssh.act(host, "remove").splitlines()[-1])
    findings = [_finding(name, outcome) for name, outcome in outcomes.items()]
    if everything:
        stack.down(lab.project)
        shutil.rmtree(lab.private, ignore_errors=True)
    return findings


def _checked(lab: Inventory, host: Host, accept_new_keys: bool) -> Facts:
    facts = gather(host, accept_new_keys)
    if failed := [found for found in judge_host(host, facts, lab.project) if found.status == "failed"]:
        raise PlatformError(" ".join(f"{found.subject}: {found.detail}" for found in failed))
    return facts


def _install(
    lab: Inventory, hosts: Sequence[Host], facts: Mapping[str, Facts], progress: Progress
) -> dict[str, str | PlatformError]:
    credentials = ensure_credentials(lab)
    broker, bundles = stack.broker_of(servers.start(lab, credentials, progress)), {}
    for machine in sorted({found["machine"] for found in facts.values()}):
        progress(f"Packing the agent for {ARCHITECTURES[machine]}")
        bundles[machine] = servers.bundle(lab, ARCHITECTURES[machine])

    def install(host: Host) -> str:
        done = agents.install(lab, credentials, host, facts[host.name], bundles[facts[host.name]["machine"]])
        return f"{done}: {_joined(broker, host)}"

    progress("Installing the agents")
    return ssh.on_each(hosts, install)


def _joined(broker: Broker, host: Host) -> str:
    """Claims the agent as a run would, which proves its way to the registry, and that there is no NAT."""
    members = survey(broker, lambda found: host.name in agents_of(found) and _has_sender(found), JOIN_SECONDS)
    if host.name not in agents_of(members):
        _explain_silence(host)
    described = _describe(agents_of(members)[host.name], _version(members))
    if isinstance(described, PlatformError):
        raise described
    with Switchboard(broker, uuid.uuid4().hex) as board, suppress(Outbid):
        crew = Crew(board, threading.Event())
        try:
            crew.claim([Node(host.name, 1, 1, 0, 1, host=host.name)])
        finally:
            crew.release()
    return described


def _has_sender(members: Mapping[str, Status]) -> bool:
    return any(member.startswith("sender/") for member in members)


def _version(members: Mapping[str, Status]) -> str:
    for member, announced in members.items():
        if member.startswith("sender/"):
            return announced.version
    raise PlatformError("The registry's shaper has not announced itself. Run `testbed lab deploy` again.")


def _describe(agent: Status, version: str) -> str | PlatformError:
    if objection := objection_to(agent, version):
        return PlatformError(ssh.printable(f"It {objection}"))
    size = agent.context
    parts = [
        agent.state + f" as {agent.name}" * bool(agent.name),
        agent.platform,
        f"{size.get('host_cores', 0):g} cores",
        f"{size.get('host_memory', 0) / 1e9:.1f} GB",
        f"{size.get('disk_free', 0) / 1e9:.0f} GB of disk free",
        f"agent {agent.version} in {size.get('agent_memory', 0) / 1e6:.0f} MB",
        *([f"labels {' '.join(agent.labels)}"] if agent.labels else []),
    ]
    return ssh.printable(", ".join(parts))


def _explain_silence(host: Host) -> NoReturn:
    facts = gather(host)
    if not facts["state"]:
        raise PlatformError("It has no agent. Run `testbed lab deploy`.")
    raise PlatformError(
        f'Its agent is {facts["state"]}, but not in the pool. Its log ends: "{facts["log"]}". '
        "Check that the host can reach the lab's address and ports, and run `testbed lab deploy`."
    )


def _finding(host: str, outcome: str | PlatformError) -> Finding:
    return Finding(host, "failed" if isinstance(outcome, PlatformError) else "ok", str(outcome))
