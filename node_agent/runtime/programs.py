"""The busybox shell scripts that are a container's first process.

Each begins by joining the task's cgroup, so crun's set-up is neither charged to a quota nor slowed by
one. It then reports on the control socket, a line at a time: `started ID CLOCK`, and `ended ID CLOCK` if
it can. ID is a request's number, or 0 for the container. CLOCK is the wall clock, the only one a shell has.
"""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from node_agent.runtime.spec import Burn, Command, Hold

BUSYBOX = "/dev/busybox"
APPLETS = "/dev/applets"
"""Where a container sees busybox and its applets: under /dev, so that the image's tree is untouched."""

# Descriptors 0 to 2 are the usual ones, 3 is the control socket, 4 the CPU counter, then the entrances.
_FIRST_ENTRANCE = 5

# `read -t` counts milliseconds in 32 bits. The agent ends a longer hold by itself.
_LONGEST_TIMEOUT = 2_000_000

_ENDED = 'echo "ended 0 $EPOCHREALTIME" >&3'

# `times` makes the kernel bring the counter, and the quota, up to date between its ticks.
_BURN = """
burn() {{
    while times >/dev/null; read -r used </proc/self/fd/4 || exit; [ "${{used#* }}" -lt {target} ]; do
        i=0; while [ $((i += 1)) -lt 50 ]; do :; done
    done
}}
{helpers} burn; wait
"""

# Nothing ever arrives on 2, so reading it sleeps without starting a program. `jobs` forgets the finished.
_SERVE = """
while read -r id seconds <&3; do
    {
        echo "started $id $EPOCHREALTIME" >&3
        read -r -t "$seconds" _ <&2
        echo "ended $id $EPOCHREALTIME" >&3
    } &
    jobs >/dev/null
done
"""


@dataclass(frozen=True)
class Serve:
    """Takes `ID SECONDS` lines, and gives each a process that lives that long."""


Program = Hold | Burn | Command | Serve


def timeout(seconds: float) -> str:
    """`seconds` as `read -t` takes it."""
    return f"{min(max(seconds, 0), _LONGEST_TIMEOUT):.3f}"


def script(program: Program, cpu: float, entrances: int, counts_per_second: float) -> list[str]:
    """The arguments of the first process. A command's own follow them: see `command_arguments`."""
    descriptors = range(_FIRST_ENTRANCE, _FIRST_ENTRANCE + entrances)
    join = "".join(f"echo 0 >&{number} && exec {number}>&- && " for number in descriptors)
    match program:
        case Hold(seconds):
            # The agent's line ends it on time; the timeout stands in when the agent is busy.
            body = f"read -r -t {timeout(seconds + 0.0005)} _ <&3; {_ENDED}"
        case Burn(core_seconds):
            workers = max(1, min(math.ceil(cpu), os.cpu_count() or 1))
            target = round(core_seconds * counts_per_second)
            body = _BURN.format(target=target, helpers="burn & " * (workers - 1)) + _ENDED
        case Command():
            body = 'exec 3>&- 4>&-; exec -a "$0" "$@"'
        case Serve():
            body = _SERVE
    return [BUSYBOX, "sh", "-c", f'{join}echo "started 0 $EPOCHREALTIME" >&3 || exit 125\n{body}']


def command_arguments(path: str, argv: Sequence[str], env: Sequence[str]) -> list[str]:
    """What the script needs to become the program at `path`. Users' words are never parsed as shell."""
    # The shell drops variables such as `discovery.type`, so `env` has to put those back.
    if dropped := [entry for entry in env if not re.match(r"[A-Za-z_][A-Za-z0-9_]*=", entry)]:
        return ["env", BUSYBOX, "--", *dropped, path, *argv[1:]]
    return [argv[0], path, *argv[1:]]
