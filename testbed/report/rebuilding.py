"""A result's report, made again from what is stored."""

from collections.abc import Callable
from pathlib import Path

from testbed.report.comparison import write_comparison_report
from testbed.report.run import write_run_report
from testbed.result import Result
from testbed.sweep import journal
from testbed.sweep.comparison import Comparison
from testbed.validation import Validation, errors
from testbed.validation.validating import write_outputs
from workloads.errors import InputError


def _run(folder: Path) -> Path:
    result = Result.load(folder)
    result.write_tables(folder)
    return write_run_report(result, folder)


def _comparison(folder: Path) -> Path:
    Comparison.load(folder).write_runs(folder / "runs.csv")
    return write_comparison_report(folder)


def _validation(folder: Path) -> Path:
    return write_outputs(Validation.load(folder), folder)


_KINDS: dict[str, tuple[str, Callable[[Path], Path]]] = {
    "run.json": ("a run", _run),
    journal.DESCRIPTION: ("a comparison", _comparison),
    errors.DESCRIPTION: ("a validation", _validation),
}
"""Each kind of result, by the file that marks its directory."""


def rebuild(folder: str | Path) -> Path:
    """Writes the report of a result's directory, and the tables that derive from it. Returns the page."""
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"{folder} is not a directory; give one that was the --out of a command")
    for marker, (_, write) in _KINDS.items():
        if (folder / marker).is_file():
            try:
                return write(folder)
            except OSError as error:
                raise InputError(f"{error.filename or folder}: {error.strerror}") from None
    kinds = " or ".join(f"{noun} ({marker})" for marker, (noun, _) in _KINDS.items())
    inside = sorted(path.parent for marker in _KINDS for path in folder.glob(f"*/{marker}"))
    remedy = f"try {inside[0]}" if inside else "give a directory that does"
    raise InputError(f"{folder} does not hold {kinds}; {remedy}")
