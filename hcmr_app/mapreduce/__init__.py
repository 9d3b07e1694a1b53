"""Jobs as users write them: their stages, and the code that they reach."""

JOB_NAMES = (  # built in, and loaded by name from `hcmr_app.jobs`
    "wordcount",
    "sort",
    "grep",
    "inverted-index",
    "url-frequency",
    "reverse-links",
    "pagerank",
    "spmm",
    "kmeans",
    "logistic-regression",
)
