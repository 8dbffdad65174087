from mhlab.files import write_text
from mhlab.pipeline.job import job, load, store
from mhlab.reports.tables.formats import to_csv
from mhlab.reports.tables.summarising import summarise_study
from mhlab.study.outcome import gather

with job(globals()) as rule:
    study = rule.params.study
    outcomes = gather(map(load, rule.input.chains))[study.name]
    summary = summarise_study(study, outcomes, rule.threads)
    write_text(rule.output.seeds, to_csv(summary.seeds))
    for variant, path in zip(study.variants.values(), rule.output.draws, strict=False):
        from mhlab.analysis.export import save, to_datatree

        outcome = outcomes[variant.name]
        starts = [start for start in variant.starts for _ in outcome.kept[0]]
        save(to_datatree(outcome.kept_chains, outcome.quantities, {"start": starts}), path)
    store(summary, rule.output.summary)
