"""`python -m tests.fuzz TARGET SECONDS [FIRST_SEED]` feeds one reader, within 2 GB of memory.

A seed is one case. If the process dies, the file that it names holds the input.
"""

import faulthandler
import itertools
import os
import random
import resource
import signal
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

from tests.fuzz.targets import TARGETS


def cpu_seconds():
    return sum(os.times()[:4])


name, seconds, first_seed = sys.argv[1], float(sys.argv[2]), int([*sys.argv, 0][3])
path = Path(tempfile.mkdtemp(), "case")
print(f"each case is written to {path}", flush=True)
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
faulthandler.enable()
warnings.simplefilter("ignore")
findings, interrupts = set(), []
signal.signal(signal.SIGINT, lambda *details: interrupts.append(details))
for seed in itertools.count(first_seed):
    start = cpu_seconds()
    try:
        TARGETS[name](random.Random(seed), path)
        if cpu_seconds() - start > 3:
            raise TimeoutError("a small input took seconds")
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        if (finding := (type(error), place.filename, place.lineno)) not in findings:
            findings.add(finding)
            print(f"seed {seed}: {error!r:.200} at {place.filename}:{place.lineno}", flush=True)
    if cpu_seconds() > seconds or interrupts:
        break
print(f"{seed - first_seed + 1:,} cases in {cpu_seconds():.0f} s, {len(findings)} kinds of finding")
sys.exit(bool(findings))
