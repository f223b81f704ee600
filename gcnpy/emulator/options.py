"""How the emulator runs a launch."""

import attrs

Group = int | tuple[int, ...]
"""A workgroup: its (x, y, z), or its number in the grid with x fastest."""


@attrs.frozen(kw_only=True)
class Options:
    max_steps: int = 5_000_000
    """The most instructions that one wave may run."""
    seed: int | None = None
    """Shuffles the order of workgroups and waves."""
    ahead: Group | None = None
    """A workgroup that runs as far as it can whenever the others have taken a step."""
    soffset_counts: bool = True
    """Whether a buffer's range check counts `soffset`. Published descriptions disagree."""
    straddle: bool = False
    """Place each array across a multiple of 4 GiB."""
    workgroups: tuple[Group, ...] | None = None
    """Run these only."""
    profile: bool = False
    """Count LDS bank conflicts and cache lines for each instruction."""
    trace: tuple[Group, int] | None = None
    """A workgroup and a wave of it, whose every instruction and result is printed."""
    compiled: bool | None = None
    """Whether to use the compiled loops; by default, where a launch is large enough to repay loading them."""
