"""`gcnpy emit`"""

from pathlib import Path
from typing import Annotated

import typer

from gcnpy.cli import options

CODE_OBJECT_SUFFIXES = (".co", ".hsaco")


def emit(
    kernel: options.KernelName,
    pairs: options.Pairs = None,
    target: options.TargetId = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="A .co or .hsaco file gets the code object."),
    ] = None,
    name: options.Name = None,
    defines: options.Defines = None,
    includes: options.Includes = None,
) -> None:
    """Write a kernel's assembly or code object.

    The target is gfx906 unless --target names another. Without -o, the assembly is printed.
    """
    from gcnpy.cli.output import write
    from gcnpy.cli.subjects import find

    subject = find(kernel, pairs, target, name, defines, includes)
    program = subject.build()
    if output is None or str(output) == "-":
        typer.echo(program.text, nl=False)
        return
    write(
        output, program.code_object if output.suffix in CODE_OBJECT_SUFFIXES else program.text, subject.file
    )
    typer.echo(f"{output}: {program.name} for {program.target}; {program.resources}", err=True)
