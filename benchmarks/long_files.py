"""Time and peak memory of counting a long CSV file, against reading it whole with pandas.

Each figure comes from a fresh process. Arguments are numbers of rows (default: 1 and 10 million).
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measuring import print_header, print_row

N_ITEMS, ANSWERS = 8, np.array(["never", "sometimes", "often", ""])
READERS = {
    "read_survey(collapse=True)": "len(read_survey(path, id_column='id', collapse=True).X)",
    "pandas: read_csv, value_counts": (
        "len(pandas.read_csv(path).drop(columns='id').value_counts(dropna=False))"
    ),
}
PROGRAM = """
import re, sys, time, pandas
from pylod import read_survey
def peak(): return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
path, before, start = sys.argv[1], peak(), time.process_time()
n_patterns = {}
print(n_patterns, time.process_time() - start, peak() - before)
"""


def write_survey(path: Path, n_rows: int) -> None:
    rng = np.random.default_rng(0)
    shares = [0.5, 0.3, 0.18, 0.02]
    rows = [",".join(row) for row in rng.choice(ANSWERS, (100_000, N_ITEMS), p=shares)]
    with open(path, "w") as file:
        file.write(",".join(["id", *(f"q{i}" for i in range(N_ITEMS))]) + "\n")
        file.writelines(f"r{i},{rows[i % len(rows)]}\n" for i in range(n_rows))


def main() -> None:
    print_header("rows", "file, MB", "reader", "patterns", "CPU seconds", "MB beyond the imports")
    for n_rows in map(int, sys.argv[1:] or [10**6, 10**7]):
        with tempfile.TemporaryDirectory() as folder:
            write_survey(path := Path(folder, "survey.csv"), n_rows)
            size = f"{path.stat().st_size / 2**20:.0f}"
            for name, call in READERS.items():
                command = [sys.executable, "-c", PROGRAM.format(call), str(path)]
                n_patterns, seconds, megabytes = map(
                    float, subprocess.check_output(command).split()
                )
                cells = f"{n_patterns:,.0f}", f"{seconds:.1f}", f"{megabytes:.0f}"
                print_row([f"{n_rows:,}", size, name, *cells])


if __name__ == "__main__":
    main()
