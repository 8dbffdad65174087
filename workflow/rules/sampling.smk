# The one copy of the kept draws. The variants of different papers may share a name.
DRAWS = "draws/{study}/{variant}" if plan.catalogue.papers else "draws/{variant}"


rule data:
    """Read or generate a table, and let the model file prepare it."""
    input:
        outdated=if_outdated("data"),
    output:
        "<results>/work/data/{study}/{source}.npz",
    log:
        "<results>/logs/data/{study}/{source}.log",
    conda:
        "../../environment.yml"
    threads: 1
    resources:
        mem_mb=lambda wildcards: plan.data_mb(wildcards),
        runtime=30,
    params:
        job=job("data"),
        source=lambda wildcards: plan.source(wildcards),
    script:
        "../../scripts/data.py"


rule chains:
    """Run a batch of one variant's seeds from every start."""
    input:
        data=lambda wildcards: each(rules.data.output, plan.sources_of(wildcards)),
        outdated=if_outdated("chains"),
    output:
        seeds="<results>/work/chains/{study}/{variant}/{batch}.npz",
        kept=temp("<results>/work/chains/{study}/{variant}/{batch}.kept.npy"),
    log:
        "<results>/logs/chains/{study}/{variant}/{batch}.log",
    conda:
        "../../environment.yml"
    threads: plan.threads(workflow.resource_settings.cores)
    resources:
        mem_mb=lambda wildcards: plan.chains_mb(wildcards),
        runtime=lambda wildcards: plan.chains_minutes(wildcards),
    params:
        job=job("chains"),
        variant=lambda wildcards: plan.variant(wildcards),
        seeds=lambda wildcards: plan.seeds(wildcards),
    script:
        "../../scripts/chains.py"


rule draws:
    """Gather the batches' kept draws into one file, in ArviZ's layout."""
    input:
        chains=lambda wildcards: each(rules.chains.output.seeds, plan.batches([wildcards])),
        kept=lambda wildcards: each(rules.chains.output.kept, plan.batches([wildcards])),
        outdated=if_outdated("draws"),
    output:
        f"<results>/{DRAWS}.nc",
    log:
        f"<results>/logs/{DRAWS}.log",
    priority: 2  # It frees the temporary files.
    conda:
        "../../environment.yml"
    threads: 1
    resources:
        mem_mb=memory_for_inputs,
        runtime=15,
    params:
        job=job("draws"),
        variant=lambda wildcards: plan.variant(wildcards),
    script:
        "../../scripts/draws.py"
