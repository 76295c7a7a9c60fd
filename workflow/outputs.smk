rule table:
    input:
        graph.jobs_of_output,
    output:
        multiext("results/{scale}/{package}/{name}", ".csv", ".md", ".tex", ".svg", ".pdf"),
    log:
        "results/{scale}/logs/{package}/{name}.log",
    wildcard_constraints:
        name=graph.pattern("tables"),
    localrule: True
    params:
        options=graph.options,
        recipe=graph.output_recipe,
    shell:
        "posbias graph-output {wildcards.package} {wildcards.name} {params.options:q}"
        " > {log:q} 2>&1"


use rule table as figure with:
    output:
        multiext("results/{scale}/{package}/{name}", ".csv", ".svg", ".pdf"),
    wildcard_constraints:
        name=graph.pattern("figures"),
    localrule: True
