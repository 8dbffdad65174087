# Each folder under papers/ may hold experiments/*.py and claims.py. A user's study has neither.


rule experiment:
    """Run an experiment on a paper that does not fit the form of a study."""
    input:
        unpack(lambda wildcards: outcomes(plan.variants(plan.studies_of(wildcards.paper)))),
        data=ANALYSES["data"],
        outdated=if_outdated("experiment"),
    output:
        "<results>/work/experiments/{paper}/{experiment}.npz",
    log:
        "<results>/logs/experiment/{paper}/{experiment}.log",
    priority: 1  # They are the longest jobs, so they should not come last.
    conda:
        "../../environment.yml"
    threads: 1
    resources:
        mem_mb=memory_for_inputs,
        runtime=30,
    params:
        job=job("experiment"),
    script:
        "../../scripts/experiment.py"


EXPERIMENTS = each(rules.experiment.output, plan.experiments())


rule claims:
    """Judge each claim of a paper by its stated rule."""
    input:
        **ANALYSES,
        experiments=EXPERIMENTS,
        tables=[*rules.aggregate.output, *rules.compare.output],
        outdated=if_outdated("claims"),
    output:
        "<results>/work/tables/papers/{paper}.npz",
    log:
        "<results>/logs/claims/{paper}.log",
    conda:
        "../../environment.yml"
    threads: 1
    resources:
        mem_mb=memory_for_inputs,
        runtime=15,
    params:
        job=job("claims"),
    script:
        "../../scripts/claims.py"
