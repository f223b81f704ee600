"""What a kernel takes, what its loops hold, and where a run of it spends its instructions.

`summary` gathers a `Report` of plain data. `tables` and `picture` show one.
"""

from gcnpy.analysis.report.summary import Arguments, Report, report

__all__ = ["Arguments", "Report", "report"]
