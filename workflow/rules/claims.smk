for experiment in plan.experiments:

    rule:
        """An experiment on the papers that does not fit the form of a study."""
        name:
            f"experiment_{experiment}"
        input:
            code=plan.code(f"papers.experiments.{experiment}"),
            data=plan.data_files(plan.variants),
        output:
            plan.experiment_file(experiment),
        log:
            plan.path("logs", f"experiment.{experiment}.log"),
        priority: 1  # They are the longest jobs, so they should not come last.
        conda:
            "../../environment.yml"
        threads: 1
        resources:
            mem_mb=1000,
            runtime=30,
        params:
            experiment=experiment,
            studies=plan.studies,
        script:
            "../../scripts/experiment.py"


if plan.papers:

    rule claims:
        """Judge each claim of the papers by its stated rule."""
        input:
            code=plan.code("papers.claims.judging", "reports.tables.formats"),
            summaries=plan.summary_files,
            exact=plan.exact_files,
            chains=plan.chain_files(*plan.side_studies),
            experiments=[plan.experiment_file(name) for name in plan.experiments],
            data=plan.data_files(plan.variants),
        output:
            claims=plan.claims_files,
            tables=[report(path, category="Claims") for path in plan.evidence_tables],
        log:
            plan.path("logs", "claims.log"),
        conda:
            "../../environment.yml"
        threads: 1
        resources:
            mem_mb=1000,
            runtime=15,
        params:
            side_studies=plan.side_studies,
        script:
            "../../scripts/claims.py"
