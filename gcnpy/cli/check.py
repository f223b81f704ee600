"""`gcnpy check`"""

from pathlib import Path
from typing import Annotated

import typer

from gcnpy.cli import options
from gcnpy.errors import BuildError, counted


def check(
    files: Annotated[list[Path], typer.Argument(metavar="FILE", help=".s files or code objects.")],
    target: options.TargetId = None,
    defines: options.Defines = None,
    includes: options.Includes = None,
) -> None:
    """Find missing waits and NOPs, without running.

    Every path through every function is checked. The exit status is 1 if there is a finding.
    """
    from gcnpy.cli import parameters
    from gcnpy.codeobject.loading import open_all
    from gcnpy.passes.check import check as find_faults

    failed = False
    for file in files:
        if ".py:" in f"{file.name}:":
            raise BuildError(
                "check takes .s files and code objects; Python kernels are checked as they build"
            )
        program, *_ = open_all(file, target, parameters.defines(defines), includes or ())
        instructions = program.all_instructions
        findings = find_faults(instructions, program.target)
        for finding in findings:
            typer.echo(finding if finding.instruction.source else f"{file}:{finding}")
        count = counted(len(findings), "finding") if findings else "no findings"
        typer.echo(f"{file}: {count} in {len(instructions)} instructions for {program.target}", err=True)
        failed |= bool(findings)
    raise typer.Exit(int(failed))
