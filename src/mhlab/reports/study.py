"""The report on a user's study."""

import pandas as pd

from mhlab.analysis import thresholds
from mhlab.reports.advice import diagnosis, disagreements
from mhlab.reports.rendering import environment, settings_table
from mhlab.reports.tables.study_summary import StudySummary
from mhlab.study.results import Report, Results, select
from mhlab.study.spec import KEPT_SEEDS, variant_slugs


def _verdict(summary: StudySummary) -> list[str]:
    ranking = summary.tables["ranking"]
    trusted = ranking[ranking["converged"]]
    if trusted.empty:
        return [
            "No variant converged, so do not trust any estimate from this run.",
            "The report says what to try.",
        ]
    if conflicts := disagreements(summary):
        return [
            f"Do not trust this run yet: {conflicts[0]}.",
            "The posterior may have several modes. Add more starts.",
        ]
    best = trusted.iloc[0]
    sentences = [
        f"Use {best['variant']}: its chains converged, and it gives "
        f"{best['ess_per_evaluation']:.3g} effective draws per density evaluation.",
        f"{len(trusted)} of {len(ranking)} variants converged." if len(ranking) > 1 else "",
    ]
    if len(set(map(str, summary.study.variants[best["variant"]].starts.values()))) == 1:
        sentences.append(
            "All chains began at one point, so a second mode would go unseen. Add a distant start."
        )
    return list(filter(None, sentences))


def write(summary: StudySummary, results: Results) -> Report:
    ranking, posterior = summary.tables["ranking"], summary.tables["posterior"]
    problems = [
        (row["variant"], *diagnosis(summary, row))
        for _, row in ranking[~ranking["converged"]].iterrows()
    ]
    notes = list(
        dict.fromkeys(note for glimpse in summary.glimpses.values() for note in glimpse.notes)
    )
    verdict = _verdict(summary)
    best = ranking["variant"][0]
    report = (
        environment()
        .get_template("study.md.jinja")
        .render(
            study=summary.study,
            verdict=verdict,
            best=best,
            best_posterior=select(posterior, variant=best),
            other_posteriors=posterior[posterior["variant"] != best],
            problems=pd.DataFrame(problems, columns=["variant", "problem", "what to try"]),
            notes=notes,
            tables=results.tables,
            settings=settings_table(summary.study.variants),
            stems=variant_slugs(summary.study),
            thresholds=thresholds,
            kept_seeds=KEPT_SEEDS,
        )
    )
    said = "\n".join([" ".join(verdict), *(f"Note: {note}" for note in notes)])
    return Report(report, said, bool(ranking["converged"].any()))
