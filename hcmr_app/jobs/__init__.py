"""The built-in jobs. Each is an ordinary job file, to be copied and changed."""

JOB_NAMES = (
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
REWRITTEN = ("pagerank", "url-frequency")  # since a release whose checkpoints do not name their job
