"""The wait states that hardware leaves to software: a table of rules, and a history to hold against it."""

from gcnpy.isa.hazards.history import Hazard, History, Pipeline, nop_counts, pipeline, place
from gcnpy.isa.hazards.rules import RULES, Rule

__all__ = ["RULES", "Hazard", "History", "Pipeline", "Rule", "nop_counts", "pipeline", "place"]
