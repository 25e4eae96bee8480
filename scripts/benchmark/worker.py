"""Runs one contestant: a batch in on each line of standard input, and a result out.

A contestant is a function of its settings that returns `prepare`. `prepare(batch)` returns what is timed.
"""

import importlib
import json
import os
import resource
import sys
import time
import warnings


def main() -> None:
    results, sys.stdout = sys.stdout, sys.stderr
    module, function = sys.argv[1].split(".")
    settings = json.loads(sys.argv[2])
    if checkout := settings.pop("checkout", None):
        sys.path[:0] = [checkout, f"{checkout}/scripts/benchmark"]
    clock = time.process_time if settings.pop("cpu_time") else time.perf_counter
    os.environ.update(
        OMP_NUM_THREADS=str(settings.pop("threads")), HF_HUB_DISABLE_PROGRESS_BARS="1", TRANSFORMERS_VERBOSITY="error"
    )
    warnings.simplefilter("ignore")
    prepare = getattr(importlib.import_module(module), function)(**settings)
    print("{}", file=results, flush=True)
    for line in sys.stdin:
        run = prepare(json.loads(line))
        started = clock()
        texts = run()
        seconds = clock() - started
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // (2**20 if sys.platform == "darwin" else 2**10)
        # OpenMP's threads spin for a while, and would take cores from the next contestant.
        time.sleep(0.05)
        print(json.dumps({"seconds": seconds, "texts": texts or [], "peak_mib": peak}), file=results, flush=True)


if __name__ == "__main__":
    main()
