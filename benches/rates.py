"""Measures pooled rates, alerts on a change and verdicts, on simulated keys whose truth is known.

pip install river
python3 benches/rates.py target/release/beliefd
"""

import json
import math
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from typing import Any

from river.drift import ADWIN

Json = dict[str, Any]

MODEL: Json = {"input": {"weight": "n"}, "nodes": {"call": {"states": ["bad", "good"]}}}
CHANGE_AT, LENGTH, STREAMS = 5000, 9000, 100
dice = random.Random(1)


def answers(model: Json, lines: Iterable[Json], emit: str) -> list[Json]:
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(MODEL | model, file)
        file.flush()
        command = [sys.argv[1], "run", file.name, "--emit", emit]
        text = subprocess.check_output(command, input="\n".join(map(json.dumps, lines)), text=True)
    return [json.loads(line) for line in text.splitlines()]


def draw(calls: int, rate: float) -> int:
    return sum(dice.random() < rate for _ in range(calls))


def counted(key: object, bad: int, calls: int) -> list[Json]:
    return [{"key": key, "call": "bad", "n": bad}, {"key": key, "call": "good", "n": calls - bad}]


def pooling(a: float, b: float) -> str:
    keys = [(dice.betavariate(a, b), round(2000 ** dice.random())) for _ in range(2000)]
    bad = [draw(calls, rate) for rate, calls in keys]
    lines = [line for key, (_, calls) in enumerate(keys) for line in counted(key, bad[key], calls)]
    lines += [{"op": "query", "key": key} for key in range(len(keys))]
    rows = [reply["estimates"][0] for reply in answers({"pooled": True}, lines, "none")]
    rates = [rate for rate, _ in keys]
    ideal = [(bad[key] + a) / (calls + a + b) for key, (_, calls) in enumerate(keys)]
    excess = math.dist([row["mean"]["bad"] for row in rows], rates) / math.dist(ideal, rates)
    ends = (row["interval"]["bad"] for row in rows)
    covered = statistics.mean(low <= p <= high for (low, high), p in zip(ends, rates, strict=True))
    return f"Beta({a}, {b}): {excess:.2f} times the least error, {covered:.0%} covered"


def adwin(stream: list[bool]) -> list[int]:
    detector, alarms = ADWIN(), []
    for step, is_bad in enumerate(stream):
        detector.update(int(is_bad))
        if detector.drift_detected:
            alarms.append(step)
    return alarms


def change(before: float, after: float) -> str:
    rates = [before] * CHANGE_AT + [after] * (LENGTH - CHANGE_AT)
    streams = [[dice.random() < rate for rate in rates] for _ in range(STREAMS)]
    lines = (
        {"key": key, "call": "bad" if is_bad else "good"}
        for key, stream in enumerate(streams)
        for is_bad in stream
    )
    alert = {"node": "call", "state": "bad", "changed": "up"}
    ours: list[list[int]] = [[] for _ in streams]
    for reply in answers({"alerts": {"worse": alert}}, lines, "alerts"):
        if reply["alerts"][0]["state"] == "raised":
            ours[int(reply["key"])].append((reply["seq"] - 1) % LENGTH)

    def judged(alarms: list[list[int]]) -> str:
        firsts = (min((at for at in own if at >= CHANGE_AT), default=LENGTH) for own in alarms)
        false = sum(at < CHANGE_AT for own in alarms for at in own)
        return f"{statistics.median(firsts) - CHANGE_AT + 1:.0f} events, {false} false"

    return f"{before} to {after}: {judged(ours)}; ADWIN {judged(list(map(adwin, streams)))}"


def canary(rate: float) -> str:
    tests, looks, lines = 400, 100, []
    for test in range(tests):
        keys = [f"old {test}", f"new {test}"]
        question = {"op": "compare", "node": "call", "state": "bad", "keys": keys, "lowest": True}
        for _ in range(looks):
            lines += counted(keys[0], draw(100, 0.01), 100) + counted(keys[1], draw(100, rate), 100)
            lines.append(question)
    verdicts = {reply["verdict"] for reply in answers({}, lines, "none")}
    decided = {verdict.split()[1] for verdict in verdicts if verdict}
    return f"0.01 against {rate}: {len(decided) / tests:.1%} reach a verdict"


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    for shapes in ((2, 200), (0.5, 5), (8, 12), (500, 50_000)):
        print(pooling(*shapes))
    for step in ((0.001, 0.015), (0.01, 0.05), (0.01, 0.15), (0.1, 0.2)):
        print(change(*step))
    for new in (0.01, 0.02):
        print(canary(new))
