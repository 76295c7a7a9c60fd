# Every table and figure of a scale, and their comparison with the papers:
#     snakemake results/all [--config scale=smoke|quick|small|paper data=DIR] [--profile gpu|slurm]

import time

from posbias.cli.graph import draw_if_finished
from posbias.errors import InputError
from posbias.experiments.tables.graph import Graph

started = time.time()

try:
    graph = Graph(config)
except (InputError, OSError) as error:
    sys.exit(f"error: {error}")

if graph.local_gpus:  # `gpu` limits nothing until it has a total
    workflow.register_resource("gpu", graph.local_gpus)


wildcard_constraints:
    scale=graph.pattern("scales"),
    package=r"\w+",


include: "workflow/report.smk"
include: "workflow/outputs.smk"
include: "workflow/runs.smk"


onerror:
    options = graph.options()
    shell("posbias graph-salvage {options:q}")


onsuccess:
    # Here, and not in its rule, so that no progress lines follow it.
    if os.path.exists("results/all") and os.path.getmtime("results/all") >= started - 1:
        print("\n" + Path("results/all").read_text(encoding="utf-8"))
    if os.path.exists(f"results/{graph.scale.name}/report.html"):
        print(f"Open results/{graph.scale.name}/report.html")
