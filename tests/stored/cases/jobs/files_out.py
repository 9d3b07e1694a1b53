from hcmr_app import Stage


def stages(data, name: str, text: bool = False):
    yield Stage(lambda k, l: [(l, 1)])
    return {name: "x" if text else b"x"}
