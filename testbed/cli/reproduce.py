"""The command that reruns a paper's experiments."""

from typing import Annotated

from typer import Argument, Option

from testbed.cli import options as o


def reproduce(
    paper: Annotated[str, Argument(help="ilr-sa, gru-sac, ojts, sjf-qmw or cloudfit.")],
    out: o.Out,
    quick: Annotated[bool, Option("--quick", help="Fewer seeds and smaller sizes.")] = False,
    real: Annotated[bool, Option("--real", help="The scaled-down form on real containers.")] = False,
    force: o.Force = False,
) -> None:
    """Rerun a paper's experiments, beside its published figures."""
    from testbed import reproduction

    print(reproduction.reproduce(paper, out, quick, real, force))
    print(f"\nReport: {out / 'report.html'}")
