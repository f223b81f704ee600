"""`gcnpy list`"""

import typer


def list_kernels() -> None:
    """List the library's kernels, and the targets."""
    from gcnpy.cli.parameters import spell_all
    from gcnpy.isa.gpus import GPUS
    from gcnpy.kernels import LIBRARY

    typer.echo("Kernels, with their default parameters:")
    for name, op in LIBRARY.items():
        summary = (type(op).__doc__ or "").strip().partition("\n")[0]
        typer.echo(f"  {name:<12}{summary}\n  {'':<12}{spell_all(op.parameters())}")
    typer.echo("\nTargets, with their cards:")
    for processor in dict.fromkeys(gpu.processor for gpu in GPUS.values()):
        cards = ", ".join(gpu.name for gpu in GPUS.values() if gpu.processor == processor)
        typer.echo(f"  {processor:<12}{cards}")
