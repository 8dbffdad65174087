"""The names of what the papers' run produces."""

PAPERS = ("chen2018", "wang2016")
OUR_VARIANT = "auto"
EXPERIMENTS = ("chain_length", "step_size", "demonstrations")
EVIDENCE = (
    "data",
    "sensitivity_chain_length",
    "sensitivity_prior_location",
    "c1_histograms",
    "c3_slow_start",
    "c4_coin",
    "w2_long_run",
    "w3_unchecked",
    "w4_reset",
    "w5_two_views",
    "w6_step_size",
    "w7_luck",
    "w8_fresh_data",
    "w9_acceptance",
    "w10_tails",
    "w11_bimodal",
    "w11_unit_step",
    "w12_geometry",
    "w13_rejection",
)
FIGURES = {
    "papers.figures.replicas": (
        *(f"chen2018_figure{number}" for number in range(1, 4)),
        *(f"wang2016_figure{number}" for number in range(1, 7)),
    ),
    "papers.figures.overviews": (
        "chen2018_comparison",
        "wang2016_comparison",
        "published",
        "approach",
    ),
    "papers.figures.claims": (
        "c4_coin",
        "w2_long_run",
        "w6_step_size",
        "w9_acceptance",
        "w11_bimodal",
    ),
}
