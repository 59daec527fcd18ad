"""Times beliefd and river's adaptive forest as each predicts and then learns a table's rows.

    pip install river
    python3 benches/learning.py target/release/beliefd TABLE.csv LABEL

The first tenth makes beliefd's model, and both are scored on the rest. The other columns must be
numbers. river is called in this process and reads no file, so beliefd writes no replies.
"""

import csv
import json
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from river.forest import ARFClassifier

# So many passes over the rows take beliefd long enough to time.
PASSES = 20


def time_beliefd(binary: str, lines: list[str], label: str, folder: Path) -> tuple[float, float]:
    first, rest, model = folder / "first.csv", folder / "rest.csv", folder / "model.toml"
    header, rows = lines[0], lines[1:]
    early, later = rows[: len(rows) // 10], rows[len(rows) // 10 :]
    first.write_text(header + "".join(early))
    rest.write_text(header + "".join(later))

    def output(*arguments: object) -> str:
        return subprocess.check_output([binary, *map(str, arguments), "--log-level=off"], text=True)

    model.write_text(output("init", first, "--label", label, "--labels-continue"))
    loss = json.loads(output("score", model, rest, "--json"))["log_loss"]
    rest.write_text(header + "".join(later) * PASSES)
    start = time.perf_counter()
    output("run", model, rest, "--emit", "none")
    return (time.perf_counter() - start) / (PASSES * len(later)), loss


def time_river(lines: list[str], label: str) -> tuple[float, float]:
    rows = list(csv.DictReader(lines))
    cases = [(row.pop(label), {name: float(text) for name, text in row.items()}) for row in rows]
    forest, losses, start = ARFClassifier(seed=1), [], time.perf_counter()
    for truth, features in cases:
        losses.append(-math.log(max(forest.predict_proba_one(features).get(truth, 0), 1e-15)))
        forest.learn_one(features, truth)
    scored = losses[len(cases) // 10 :]
    return (time.perf_counter() - start) / len(cases), sum(scored) / len(scored)


def main(binary: str, table: str, label: str) -> None:
    lines = [line + "\n" for line in Path(table).read_text().splitlines()]
    with tempfile.TemporaryDirectory() as folder:
        ours = time_beliefd(binary, lines, label, Path(folder))
    for name, (seconds, loss) in (("beliefd", ours), ("river", time_river(lines, label))):
        print(f"{name:10}{seconds * 1e6:10.2f} microseconds a row, log loss {loss:.3f}")


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
