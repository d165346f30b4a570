"""`phoenix`, `traces` and `drafts`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import workbench as wb
from workbench.studies.command_line import StoreFile, notify

commands = typer.Typer()
USUAL_PORT, USUAL_GRPC_PORT = 6006, 4317


@commands.command()
def phoenix(
    port: Annotated[
        int, Option(min=0, max=65535, help="The port for HTTP; 0 takes any free one.")
    ] = USUAL_PORT,
    grpc_port: Annotated[
        int, Option(min=0, max=65535, help="The port for OTLP over gRPC.")
    ] = USUAL_GRPC_PORT,
) -> None:
    """Run a Phoenix server that only this machine can reach. Its data is in .phoenix/."""
    from workbench.traces.phoenix.server import serve, stopped

    folder = wb.project_root() / ".phoenix"
    with suppress(KeyboardInterrupt), serve(folder, port, grpc_port, notify) as server:
        print(f"Phoenix is at {server.url}", flush=True)
        if port != USUAL_PORT:
            notify(f"For the workbench to use it, set PHOENIX_COLLECTOR_ENDPOINT={server.url}")
        notify("Press Ctrl-C to stop it.")
        server.process.wait()
        raise stopped(server, "stopped")


@commands.command()
def traces(
    files: Annotated[list[Path], Argument(help="Exports from Langfuse, Phoenix or OpenTelemetry.")],
    fields: Annotated[bool, Option("--fields", help="List what the records hold.")] = False,
    input: Annotated[str | None, Option(help="The field that holds the request.")] = None,
    output: Annotated[str | None, Option(help="The field that holds the answer.")] = None,
) -> None:
    """Show how files of traces are read."""
    from workbench.views.wording import visible

    read = wb.load_traces(files, input=input, output=output)
    if not fields:
        print(read)
        return
    rows = list(read.fields().itertuples(index=False))
    width = min(60, max((len(row[0]) for row in rows), default=0))
    for name, number, example in rows:
        print(visible(f"{name:<{width}}  {number:>4}  {example}"))


@commands.command()
def drafts(
    accept: Annotated[Path | None, Option(help="After asking, add them to this case file.")] = None,
    store: StoreFile = None,
) -> None:
    """Preview the cases that were drafted, from traces or by a model."""
    waiting = wb.load_drafts(store=store)
    print(waiting)
    if accept and waiting and typer.confirm(f"Add these to {accept}?", err=True):
        notify(f"Added {len(waiting.accept(accept)):,} to {accept}.")
