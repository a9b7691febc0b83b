"""A sweep's runs in one of Ray's processes, which may be on a machine that has none of the user's files."""

import atexit
import pickle
import secrets
import shutil
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from testbed.sweep.plan import Outcome, Plan, Run


@dataclass(frozen=True)
class Parcel:
    """A plan, still pickled: it may refer to modules that can be imported only once it is unpacked."""

    token: str
    plan: bytes
    import_paths: list[str]
    files: dict[str, bytes]
    """By their paths on the sender's machine. Empty if that is this machine."""

    @classmethod
    def pack(cls, plan: Plan, ship: bool) -> "Parcel":
        from ray import cloudpickle

        files = {str(path): path.read_bytes() for path in (*plan.files, *plan.code())} if ship else {}
        pickled = cloudpickle.dumps(replace(plan.moved(str), keep_in=None if ship else plan.keep_in))
        return cls(secrets.token_hex(), pickled, [str(script.parent) for script in plan.scripts()], files)

    def unpack(self) -> Plan:
        if not self.files:
            sys.path += [path for path in self.import_paths if path not in sys.path]
            here: Plan = pickle.loads(self.plan)
            return here
        root = Path(tempfile.mkdtemp(prefix="testbed-sweep-"))
        atexit.register(shutil.rmtree, root, ignore_errors=True)

        def moved(path: str) -> str:
            return str(root.joinpath(*Path(path).parts[1:]))

        for path, content in self.files.items():
            Path(moved(path)).parent.mkdir(parents=True, exist_ok=True)
            Path(moved(path)).write_bytes(content)
        sys.path += map(moved, self.import_paths)
        plan: Plan = pickle.loads(self.plan)
        return plan.moved(lambda path: moved(path) if path in self.files else path)


_unpacked: dict[str, Plan] = {}


def simulate(token: str, parcel: list[Any], run: Run) -> Outcome:
    """`parcel` holds one object reference. In a list, Ray leaves it alone, so it is fetched only once."""
    if token not in _unpacked:
        import ray

        _unpacked.clear()
        _unpacked[token] = ray.get(parcel)[0].unpack()
    return _unpacked[token].simulate(run)
