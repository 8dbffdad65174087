for module, figures in plan.figure_jobs.items():

    rule:
        """Draw a group of figures, as PNG and PDF."""
        name:
            f"figures_{module.rpartition('.')[2]}"
        input:
            code=plan.code(module, "reports.figures.saving", "pipeline.results"),
            summaries=plan.summary_files,
            exact=plan.exact_files,
            data=plan.data_files(plan.variants) if plan.papers else [],
            claims=plan.claims_files if module.endswith("claims") else [],
        output:
            png=[
                report(plan.figure(name), caption=f"../report/{caption}.rst", category="Figures")
                for name, caption in figures.items()
            ],
            pdf=[plan.figure(name, "pdf") for name in figures],
        log:
            plan.path("logs", f"{module}.log"),
        conda:
            "../../environment.yml"
        threads: 1
        resources:
            mem_mb=1500,
            runtime=30,
        params:
            module=module,
        script:
            "../../scripts/figures.py"
