# Checkpoints and samples live in results/runs/KEY/. Snakemake does not know that folder, so it
# does not wipe it after a failure, and the next attempt resumes.
rule runs:
    input:
        graph.jobs_before,
    output:
        "results/{scale}/{package}/jobs/{job}.txt",
    log:
        "results/{scale}/logs/{package}/runs-{job}.log",
    threads: lambda wildcards: graph.threads(wildcards, workflow.cores)
    params:
        options=graph.options,
        run_keys=graph.job_keys,
    shell:
        # NPROC sizes XLA's thread pool, as OMP_NUM_THREADS does torch's.
        "NPROC={threads} posbias graph-job {wildcards.package} {wildcards.job:q} {output:q}"
        " {params.options:q} 2>&1 | tee {log:q}"
