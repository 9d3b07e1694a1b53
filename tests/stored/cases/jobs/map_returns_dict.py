from collections import Counter


def map(k, line):
    return Counter(line.split())


def reduce(k, vs):
    yield k, len(vs)
