from mhlab.errors import located
from mhlab.pipeline.job import job, load_columns, store
from mhlab.study.simulation import simulate

with job(globals()) as rule:
    work, columns = rule.params.job, load_columns(rule.input.data)
    outcomes = {}
    for variant in work.variants:
        if seeds := range(work.seeds.start, min(work.seeds.stop, variant.seeds)):
            with located(f"variant {variant.name}"):
                data = columns[variant.data_digest]
                outcomes[work.study, variant.name] = simulate(variant, data, seeds, rule.threads)
    store(outcomes, rule.output[0])
