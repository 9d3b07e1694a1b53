def map(k, l):
    import helper

    for w in l.split():
        yield w[: helper.N], 1


def reduce(k, v):
    yield k, sum(v)
