"""The commands for real images."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

if TYPE_CHECKING:
    from registry.mirror import Mirrored

app = typer.Typer(help="Bring real images into the stack.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def mirror(
    sources: Annotated[
        list[str],
        Argument(metavar="SOURCE...", help="redis:7, an OCI or `docker save` archive, or an OCI folder."),
    ],
    engine: Annotated[bool, Option("--engine", help="Take references from the local Docker engine.")] = False,
    name: Annotated[str | None, Option("--as", metavar="NAME", help="Another name for one image.")] = None,
    platform: Annotated[
        list[str] | None,
        Option(metavar="P", help="linux/arm64, or all. Repeat for several. Default: amd64 and arm64."),
    ] = None,
    plain_http: Annotated[bool, Option("--plain-http", help="The registry has no TLS.")] = False,
    ca_file: Annotated[Path | None, Option(metavar="FILE", help="The registry's CA certificate.")] = None,
) -> None:
    """Copy images into the stack's registry, with the logins that `docker login` stored."""
    from testbed.images import mirror_images

    _show(
        mirror_images(
            sources,
            engine=engine,
            name=name,
            platforms=platform or (),
            plain_http=plain_http,
            ca_file=ca_file,
        )
    )


@app.command("list")
def list_images() -> None:
    """List the mirrored images."""
    from testbed.images import mirrored_images

    if images := mirrored_images():
        _show(images)
    else:
        print("No image is mirrored. Copy some with `testbed images mirror`.")


@app.command()
def export(
    references: Annotated[list[str] | None, Argument(metavar="[IMAGE]...", help="Default: all.")] = None,
    out: Annotated[Path, Option(metavar="FILE", help="Where the table goes.")] = Path("layers.csv"),
    platform: Annotated[
        str | None, Option(metavar="P", help="Whose layers to list. Default: amd64 if all have it.")
    ] = None,
    synthetic: Annotated[
        bool, Option("--synthetic", help="Leave out the references, so that runs use scalable stand-ins.")
    ] = False,
    force: Annotated[bool, Option("--force", help="Replace the file.")] = False,
) -> None:
    """Write mirrored images' layers.csv, and show who shares what."""
    from testbed.images import export_images
    from testbed.images.sharing import groups
    from testbed.report.text import size

    images = export_images(
        out, references or (), platform=platform, synthetic=synthetic, force=force
    ).values()
    shared = groups(images)
    print(f"{'Layers':>6}  {'Size':>8}  Held by")
    for group in shared:
        print(f"{group.layers:>6}  {size(group.size):>8}  {', '.join(group.images)}")
    apart, together = sum(image.size for image in images), sum(group.size for group in shared)
    print(f"\nWrote {out}: {size(together)} of layers, or {size(apart)} if none were shared.")


def _show(images: Iterable["Mirrored"]) -> None:
    from testbed.report.text import size

    for image in images:
        print(image.name.pinned(image.digest))
        for platform, build in image.builds.items():
            total = size(sum(blob.size for blob in set(build.layers)))
            count = f"{len(build.layers)} layer{'s' * (len(build.layers) > 1)}"
            print(f"  {platform:<14}{count:<11}{total:>8}  {build.digest}")
