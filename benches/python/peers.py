"""Serves the Python peers' times to the benchmark, which starts this: see src/groups/python.rs.

Each reply is a line of JSON, `{"Ok": ...}` or `{"Err": "message"}`.
"""

import json
import os
import sys
from importlib.metadata import version


def serve(threads: int, budget: float) -> None:
    # XLA has no option for its threads: it counts the cores that the process may use, when it is loaded.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    os.environ.update(JAX_PLATFORMS="cpu", JAX_ENABLE_X64="1")
    replies, sys.stdout = sys.stdout, sys.stderr

    import measure
    from contractions import CONTRACT, LARGE, SMALL
    from copies import COPY
    from fields import FIELDS
    from pipelines import FUSED, GRAD

    def reply(**message: object) -> None:
        print(json.dumps(message), file=replies, flush=True)

    groups = dict(copy=COPY, small=SMALL, large=LARGE, contract=CONTRACT, fused=FUSED, grad=GRAD, fields=FIELDS)
    cases = {group: {case.name: case for case in members} for group, members in groups.items()}
    versions = f"NumPy {version('numpy')}, PyTorch {version('torch')} and JAX {version('jax')}"
    reply(Ok={"versions": versions, "groups": [(group, list(named)) for group, named in cases.items()]})
    for group, name, path in map(json.loads, sys.stdin):
        try:
            reply(Ok=measure.run(cases[group][name], budget, path))
        except Exception as error:  # One peer's failure should not end the other cases.
            reply(Err=f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    serve(threads=int(sys.argv[1]), budget=int(sys.argv[2]) / 1000)
