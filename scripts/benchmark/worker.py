"""Runs one contestant: a batch in on each line of standard input, and a result out.

A contestant is a function of its settings that returns `prepare`. `prepare(batch)` returns what is timed.
If it has a server, `prepare.usage()` gives that process's CPU seconds and peak MiB.
"""

import importlib
import json
import os
import resource
import signal
import sys
import time
import warnings


def main() -> None:
    results, sys.stdout = sys.stdout, sys.stderr
    module, function = sys.argv[1].split(".")
    settings = json.loads(sys.argv[2])
    if checkout := settings.pop("checkout", None):
        sys.path[:0] = [checkout, f"{checkout}/scripts/benchmark"]
    cpu_time = settings.pop("cpu_time")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # So that a contestant's server ends too.
    os.environ.update(dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS"], str(settings.pop("threads"))))
    os.environ.update(HF_HUB_DISABLE_PROGRESS_BARS="1", TRANSFORMERS_VERBOSITY="error")
    warnings.simplefilter("ignore")
    prepare = getattr(importlib.import_module(module), function)(**settings)
    server = getattr(prepare, "usage", lambda: (0, 0))
    clock = (lambda: time.process_time() + server()[0]) if cpu_time else time.perf_counter
    print("{}", file=results, flush=True)
    for line in sys.stdin:
        run = prepare(json.loads(line))
        started = clock()
        texts = run()
        seconds = clock() - started
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // (2**20 if sys.platform == "darwin" else 2**10)
        peak += server()[1]
        # OpenMP's threads spin for a while, and would take cores from the next contestant.
        time.sleep(0.05)
        print(json.dumps({"seconds": seconds, "texts": texts or [], "peak_mib": peak}), file=results, flush=True)


if __name__ == "__main__":
    main()
