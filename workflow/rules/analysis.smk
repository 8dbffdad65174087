rule summarise:
    """Aggregate a variant over its seeds, and diagnose its kept draws."""
    input:
        chains=for_each("<results>/work/chains/{study}/{variant}/{batch}.pkl"),
        draws=for_each(DRAWS),
    output:
        "<results>/work/summaries/{study}/{variant}.pkl",
    log:
        "<results>/logs/summarise/{study}/{variant}.log",
    priority: 1
    conda:
        "../envs/mhlab.yaml"
    threads: THREADS
    resources:
        mem_mb=memory_for_inputs,
        runtime=60,
    params:
        catalogue=plan.catalogue,
        study=study,
        variant=variant,
        settings=variant_digests,
        digests=model_digests,
        code=code_digest("analysis"),
    script:
        "../../scripts/summarise.py"


rule exact:
    """Analyse a study's one-parameter variants by quadrature and transition matrix."""
    input:
        files=model_files,
        data=for_each("<results>/work/data/{study}/{source}.pkl"),
    output:
        "<results>/work/exact/{study}.pkl",
    log:
        "<results>/logs/exact/{study}.log",
    conda:
        "../envs/mhlab.yaml"
    resources:
        mem_mb=memory_for_inputs,
        runtime=60,
    params:
        catalogue=plan.catalogue,
        study=study,
        footprint=plan.footprint,
        late=plan.late,
        name=lambda wildcards: study(wildcards).name,
        settings=variant_digests,
        digests=model_digests,
        code=code_digest("analysis"),
    script:
        "../../scripts/exact.py"


rule assess:
    """Ask whether a user's model is any good: LOO, predictive checks, sensitivity and curves."""
    input:
        files=model_files,
        data=for_each("<results>/work/data/{study}/{source}.pkl"),
        chains=for_each("<results>/work/chains/{study}/{variant}/{batch}.pkl"),
        draws=for_each(DRAWS),
        summaries=for_each("<results>/work/summaries/{study}/{variant}.pkl"),
    output:
        "<results>/work/assessments/{study}/{posterior}.pkl",
    log:
        "<results>/logs/assess/{study}/{posterior}.log",
    priority: 1
    conda:
        "../envs/mhlab.yaml"
    resources:
        mem_mb=memory_for_inputs,
        runtime=120,
    params:
        catalogue=plan.catalogue,
        study=study,
        posterior=lambda wildcards: plan.row(wildcards).posterior,
        footprint=plan.footprint,
        late=plan.late,
        settings=variant_digests,
        digests=model_digests,
        code=code_digest("analysis"),
    script:
        "../../scripts/assess.py"


rule experiment:
    """Run an experiment on a paper that does not fit the form of a study."""
    input:
        files=as_inputs(plan.experiment_files.files),
        data=every("<results>/work/data/{study}/{source}.pkl"),
        chains=for_each("<results>/work/chains/{study}/{variant}/{batch}.pkl"),
        draws=for_each(DRAWS),
    output:
        "<results>/work/experiments/{paper}/{experiment}.pkl",
    log:
        "<results>/logs/experiment/{paper}/{experiment}.log",
    priority: 1  # They are the longest jobs, so they should not come last.
    conda:
        "../envs/mhlab.yaml"
    resources:
        mem_mb=memory_for_inputs,
        runtime=30,
    params:
        catalogue=plan.catalogue,
        footprint=plan.experiment_files,
        digests=plan.experiment_files.digests,
        settings=variant_digests,
        code=code_digest("analysis"),
    script:
        "../../scripts/experiment.py"
