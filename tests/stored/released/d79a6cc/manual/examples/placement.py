"""A scheme that only places chunks. The general scheduler makes its slots.

hcmr plan --scheme placement.py --slots
"""

from fractions import Fraction


def place(shares):
    """Put the nodes in a ring, and give a chunk to each run of t neighbours."""
    nodes, redundancy = len(shares), round(sum(shares))
    for first in range(nodes):
        yield {(first + step) % nodes + 1 for step in range(redundancy)}, Fraction(1, nodes)


if __name__ == "__main__":
    import hcmr_app

    report = hcmr_app.run("wordcount", [__file__], scheme=__file__, radio="wired").report
    print(f"{report['chunk_count']} chunks, load {report['load']}")
