# Snakemake reruns a job when one of these `params` changes:
#   settings  what the study file says of it
#   digests   the content of the model's files, its data, and its values at a few points
#   code      mhlab and its libraries
# Each rule has those of the rules before it too, since a copy of the folder may lose its times.
# The other `params` are objects for the script, which Snakemake does not compare.


rule data:
    """Read or generate a table, and let the model file prepare it."""
    input:
        study=study_file,
        files=lambda wildcards: as_inputs(data_footprint(wildcards).files),
    output:
        "<results>/work/data/{study}/{source}.pkl",
    log:
        "<results>/logs/data/{study}/{source}.log",
    conda:
        "../envs/mhlab.yaml"
    resources:
        mem_mb=memory_for_data,
        runtime=30,
    params:
        catalogue=plan.catalogue,
        study=study,
        source=lambda wildcards: variant(wildcards).data,
        footprint=data_footprint,
        late=plan.late,
        settings=lambda wildcards: variant(wildcards).data.digest,
        digests=lambda wildcards: data_footprint(wildcards).digests,
        code=code_digest("sampling"),
    script:
        "../../scripts/data.py"


rule chains:
    """Run a batch of one variant's seeds from every start."""
    input:
        study=study_file,
        files=model_files,
        data=for_each("<results>/work/data/{study}/{source}.pkl"),
    output:
        chains="<results>/work/chains/{study}/{variant}/{batch}.pkl",
        kept=temp("<results>/work/chains/{study}/{variant}/{batch}.npy"),
    log:
        "<results>/logs/chains/{study}/{variant}/{batch}.log",
    conda:
        "../envs/mhlab.yaml"
    threads: THREADS
    resources:
        mem_mb=memory_for_chains,
        runtime=minutes_for_chains,
    params:
        catalogue=plan.catalogue,
        study=study,
        variant=variant,
        seeds=seeds,
        footprint=plan.footprint,
        late=plan.late,
        settings=variant_digests,
        digests=model_digests,
        code=code_digest("sampling"),
    script:
        "../../scripts/chains.py"


rule draws:
    """Gather the batches' kept draws into one file, in ArviZ's layout."""
    input:
        chains=for_each("<results>/work/chains/{study}/{variant}/{batch}.pkl"),
        kept=for_each("<results>/work/chains/{study}/{variant}/{batch}.npy"),
    output:
        DRAWS,
    log:
        f"<results>/logs/draws/{DRAWS_STEM}.log",
    priority: 2  # It is short, and much waits for it.
    conda:
        "../envs/mhlab.yaml"
    resources:
        mem_mb=memory_for_inputs,
        runtime=15,
    params:
        catalogue=plan.catalogue,
        variant=variant,
        settings=variant_digests,
        digests=model_digests,
        code=code_digest("sampling"),
    script:
        "../../scripts/draws.py"
