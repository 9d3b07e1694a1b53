def map(key, line):
    for word in line.split():
        yield word, 1


def partition(key, count):
    return hash(key) % count


def reduce(word, counts):
    yield word, sum(counts)
