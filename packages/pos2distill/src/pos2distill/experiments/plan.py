"""From a scale's config to the tables and figures that it names."""

from collections.abc import Callable
from pathlib import Path

from pos2distill.experiments import figures, reasoning_tables, retrieval_tables
from pos2distill.experiments.config import Config
from pos2distill.experiments.names import Names
from posbias.errors import InputError
from posbias.experiments.runs.sweeps import Runs
from posbias.experiments.tables.declarations import Figure, Plan, Table

OUTPUTS: dict[str, Callable[[Names], Table | Figure]] = {
    "table1": retrieval_tables.table1,
    "table2": retrieval_tables.table2,
    "table3": retrieval_tables.table3,
    "table4": reasoning_tables.table4,
    "table5": reasoning_tables.table5,
    "table6": reasoning_tables.table6,
    "table7": retrieval_tables.table7,
    "table8": reasoning_tables.table8,
    "table9": retrieval_tables.table9,
    "table10": retrieval_tables.table10,
    "table12": reasoning_tables.table12,
    "table13": retrieval_tables.table13,
    "teachers": retrieval_tables.teachers,
    "figure1": retrieval_tables.figure1,
    "figure5": retrieval_tables.figure5,
    "figure6": reasoning_tables.figure6,
    "figure7": figures.figure7,
    "figure8": figures.figure8,
    "figure9": retrieval_tables.figure9,
}


def plan(config: Config, data: Path | None) -> Plan:
    runs = Runs(data, config.few_jobs)
    wanted = {name: Names(config, scope, runs) for name, scope in config.tables.items()}
    found = Plan.of(config.scope, wanted, OUTPUTS)
    rows = {row for table in found.tables for row in table.rows}
    if unused := [name for name in config.checkpoints if name not in rows]:
        raise InputError(
            f"checkpoints: no table has a row for {unused[0]!r}. Table 10 takes 'PEAR', and "
            "tables 4 and 5 take names such as 'MODEL +SYSTEM', for one of their models"
        )
    return found
