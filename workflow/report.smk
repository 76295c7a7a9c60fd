rule all:
    default_target: True
    input:
        # A failed graph leaves a summary too, so that alone would not ask for what is missing.
        tables=graph.outputs(),
        summary=f"results/{graph.scale.name}/summary.txt",
    output:
        "results/all",
    log:
        "results/logs/all.log",
    localrule: True
    params:
        scale=graph.scale.name,
    shell:
        "cp {input.summary:q} {output:q} 2> {log:q}"


rule report:
    input:
        graph.outputs,
    output:
        multiext(
            "results/{scale}/",
            "summary.txt",
            "cells.csv",
            "claims.csv",
            "agreement.csv",
            "gains.csv",
            "provenance.json",
            "report.html",
        ),
    log:
        "results/{scale}/logs/report.log",
    localrule: True
    params:
        options=graph.options,
        recipe=graph.report_recipe,
    shell:
        "rm -rf results/{wildcards.scale}/partial; posbias diff {params.options:q} > {log:q} 2>&1"
