def map(k, line):
    for w in line.split():
        yield "x", float(w)


def reduce(k, vs):
    yield k, [v for v in vs if v == v]
