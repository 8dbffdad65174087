rule summarise:
    """Aggregate a variant over its seeds, and diagnose its kept draws."""
    input:
        unpack(lambda wildcards: outcomes([wildcards])),
        outdated=if_outdated("summarise"),
    output:
        "<results>/work/summaries/{study}/{variant}.npz",
    log:
        "<results>/logs/summarise/{study}/{variant}.log",
    priority: 1
    conda:
        "../../environment.yml"
    threads: plan.threads(workflow.resource_settings.cores)
    resources:
        mem_mb=memory_for_inputs,
        runtime=60,
    params:
        job=job("summarise"),
        variant=lambda wildcards: plan.variant(wildcards),
    script:
        "../../scripts/summarise.py"


rule exact:
    """Analyse a study's one-parameter variants by quadrature and transition matrix."""
    input:
        data=lambda wildcards: each(rules.data.output, plan.sources([wildcards.study])),
        outdated=if_outdated("exact"),
    output:
        "<results>/work/exact/{study}.npz",
    log:
        "<results>/logs/exact/{study}.log",
    conda:
        "../../environment.yml"
    threads: 1
    resources:
        mem_mb=memory_for_inputs,
        runtime=60,
    params:
        job=job("exact"),
    script:
        "../../scripts/exact.py"


rule assess:
    """Ask whether a user's model is any good: LOO, predictive checks, sensitivity and curves."""
    input:
        unpack(lambda wildcards: outcomes(plan.variants_of(wildcards))),
        data=lambda wildcards: each(rules.data.output, plan.sources([wildcards.study])),
        summaries=lambda wildcards: each(rules.summarise.output, plan.variants_of(wildcards)),
        outdated=if_outdated("assess"),
    output:
        "<results>/work/assessments/{study}/{posterior}.npz",
    log:
        "<results>/logs/assess/{study}/{posterior}.log",
    priority: 1
    conda:
        "../../environment.yml"
    threads: 1
    resources:
        mem_mb=memory_for_inputs,
        runtime=120,
    params:
        job=job("assess"),
        posterior=lambda wildcards: plan.posterior(wildcards),
    script:
        "../../scripts/assess.py"


rule seeds:
    """Write the summary of every chain."""
    input:
        summaries=lambda wildcards: each(rules.summarise.output, plan.variants([wildcards.study])),
        outdated=if_outdated("seeds"),
    output:
        "<results>/seeds/{study}.csv",
    log:
        "<results>/logs/seeds/{study}.log",
    conda:
        "../../environment.yml"
    threads: 1
    resources:
        mem_mb=memory_for_inputs,
        runtime=15,
    params:
        job=job("seeds"),
    script:
        "../../scripts/seeds.py"


SUMMARIES = each(rules.summarise.output, plan.variants(plan.studies))
ANALYSES = {
    **outcomes(plan.variants(plan.all_studies)),
    "data": each(rules.data.output, plan.sources(plan.all_studies)),
    "summaries": SUMMARIES,
    "exact": expand(rules.exact.output, study=plan.studies),
    "assessments": each(rules.assess.output, plan.posteriors()),
}


rule aggregate:
    """Make the tables that come from the chains alone, and rank each posterior's samplers."""
    input:
        summaries=SUMMARIES,
        outdated=if_outdated("aggregate"),
    output:
        "<results>/work/tables/chains.npz",
    log:
        "<results>/logs/aggregate.log",
    conda:
        "../../environment.yml"
    threads: 1
    resources:
        mem_mb=memory_for_inputs,
        runtime=15,
    params:
        job=job("aggregate"),
    script:
        "../../scripts/aggregate.py"


rule compare:
    """Set the simulated values beside the exact ones, and the models beside one another."""
    input:
        **ANALYSES,
        tables=rules.aggregate.output,
        outdated=if_outdated("compare"),
    output:
        "<results>/work/tables/comparisons.npz",
    log:
        "<results>/logs/compare.log",
    conda:
        "../../environment.yml"
    threads: 1
    resources:
        mem_mb=memory_for_inputs,
        runtime=15,
    params:
        job=job("compare"),
    script:
        "../../scripts/compare.py"
