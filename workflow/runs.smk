# A dry run skips this.
onstart:
    try:
        graph.check_machine()
    except InputError as error:
        sys.exit(f"error: {error}")


# Checkpoints and samples live in results/runs/KEY/. Snakemake does not know that folder, so it
# does not wipe it after a failure, and the next attempt resumes.
rule runs:
    input:
        graph.jobs_before,
    output:
        "results/{scale}/{package}/jobs/{job}.txt",
    log:
        "results/{scale}/logs/{package}/runs-{job}.log",
    priority: lambda wildcards: graph.priority(wildcards)
    threads: lambda wildcards: graph.threads(wildcards, workflow.cores)
    resources:
        gpu=graph.resource("gpu"),
        gres=graph.resource("gres"),
        nodes=graph.resource("nodes"),
        mpi=graph.resource("mpi"),
        tasks=graph.resource("tasks"),
        tasks_per_gpu=graph.resource("tasks_per_gpu"),
        cpus_per_task=graph.resource("cpus_per_task"),
        mem_mb=graph.resource("mem_mb"),
        runtime=graph.resource("runtime"),
        job_options=graph.resource("job_options"),
    params:
        options=graph.options,
        run_keys=graph.job_keys,
    shell:
        "posbias graph-job {wildcards.package} {wildcards.job:q} {output:q}"
        " {params.options:q} {resources.job_options} 2>&1 | tee {log:q}"
