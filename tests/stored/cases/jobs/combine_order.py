def map(k, line):
    for w in line.split():
        yield "min", float(w)


def reduce(k, vs):
    yield k, vs[0]  # the manual: values are ascending


combine = reduce
