"""Turns the runs of speed.py into verdicts, tables and a chart."""

import json
import re
from dataclasses import dataclass
from statistics import median

from rig import ROOT

Samples = dict[str, dict[str, list[float]]]  # By "part/reader", and then by figure.

PAGE = ROOT / "docs/internals/performance.md"
CHART = ROOT / "docs/internals/performance.svg"
SAVED = ROOT / "build/speed.json"
TITLES = {
    "wide": "Backlog of wide rows",
    "short": "Short backlog",
    "small": "Backlog of pgbench",
    "documents": "Backlog of documents",
    "scan": "Initial scan",
}

FILES, PGOUTPUT = "Tidemark to files", "pg_recvlogical, pgoutput"
KAFKA, DEBEZIUM = "Tidemark to Kafka", "Debezium to Kafka"
NO_FEED = "steady/No feed"
TO_NULL = "pg_recvlogical to /dev/null"
STDOUT, FAST = "Tidemark to stdout", ", at 10,000"
# For each part: a measure, its figure, ours, the peer's, and the target for their ratio or their
# difference.
TARGETS: dict[str, list[tuple[str, str, str, str, str, float]]] = {
    "wide": [
        ("Backlog into files, beside `pg_recvlogical`", "rate", FILES, PGOUTPUT, ">=", 3.5),
        ("Backlog into Kafka, beside Debezium", "rate", KAFKA, DEBEZIUM, ">=", 6),
        ("The same in Avro", "rate", f"{KAFKA}, Avro", f"{DEBEZIUM}, Avro", ">=", 6),
        ("CPU for a row, beside Debezium", "cpu", KAFKA, DEBEZIUM, "<=", 0.067),
        ("Peak memory, beside Debezium", "memory", KAFKA, DEBEZIUM, "<=", 0.1),
    ],
    "short": [
        ("Short backlog, beside `pg_recvlogical`", "rate", FILES, TO_NULL, ">=", 2.5),
    ],
    "documents": [
        ("Documents, beside `pg_recvlogical`", "rate", FILES, PGOUTPUT, ">=", 1.3),
        ("Documents, beside `catch_up='stream'`", "rate", FILES, f"{FILES}, stream only", ">=", 1),
    ],
    "scan": [
        ("Scan, beside `COPY`", "rate", "Tidemark to null://", "COPY TO STDOUT", ">=", 1.5),
        ("Scan into Kafka, beside Debezium", "rate", KAFKA, DEBEZIUM, ">=", 7),
    ],
    "latency": [
        ("p99 to stdout, beside `pg_recvlogical`", "p99", STDOUT, "pg_recvlogical", "+", 0.5),
        ("The same at 10,000 a second", "p99", STDOUT + FAST, "pg_recvlogical" + FAST, "+", 0.5),
        ("p99 to Kafka, beside a bare producer", "p99", KAFKA, "A bare producer to Kafka", "+", 1),
    ],
    "growth": [
        ("Time for ten times the rows", "seconds", "ten times", "once", "<=", 11),
        ("Memory for ten times the rows", "memory", "ten times", "once", "<=", 1.2),
    ],
}


@dataclass
class Verdict:
    measure: str
    result: str
    target: str
    is_met: bool


def judge(samples: Samples) -> list[Verdict]:
    verdicts = []
    targets = [(readers_of(samples, part), row) for part, rows in TARGETS.items() for row in rows]
    for readers, (measure, figure, ours, peer, relation, bound) in targets:
        if ours not in readers or peer not in readers:
            continue
        own, other = median(readers[ours][figure]), median(readers[peer][figure])
        if relation == "+":
            texts, is_met = (f"{own - other:+.2f} ms", f"At most +{bound} ms"), own - other <= bound
        else:
            is_least = relation == ">="
            texts = f"{own / other:.3g} times", f"At {'least' if is_least else 'most'} {bound:.2g}"
            is_met = own / other >= bound if is_least else own / other <= bound
        verdicts.append(Verdict(measure, *texts, is_met))
    return verdicts


def spread(values: list[float], digits: int = 0, unit: float = 1) -> str:
    picked = median(values), min(values), max(values)
    middle, low, high = (f"{value / unit:,.{digits}f}" for value in picked)
    return f"{middle} ({low} to {high})"


def table(header: list[str], rows: list[list[str]]) -> list[str]:
    lines = [f"| {' | '.join(row)} |" for row in [header, *rows]]
    return ["\n".join([lines[0], "|-" * len(header) + "|", *lines[1:]])] if rows else []


def readers_of(samples: Samples, part: str) -> Samples:
    found = (name for name in samples if name.startswith(f"{part}/"))
    return {name.removeprefix(f"{part}/"): samples[name] for name in found}


def verdict_table(verdicts: list[Verdict]) -> list[str]:
    return table(
        ["Measure", "Result", "Target", "Met"],
        [[v.measure, v.result, v.target, "yes" if v.is_met else "**no**"] for v in verdicts],
    )


def steady_table(samples: Samples) -> list[str]:
    if NO_FEED not in samples:
        return []
    alone = median(samples[NO_FEED]["tps"])
    rows = []
    for name, figures in readers_of(samples, "steady").items():
        rows.append([name, spread(figures["tps"]), "", "", ""])
        if "p99" in figures:
            cost = f"{1 - median(figures['tps']) / alone:.0%}"
            rows[-1][2:] = cost, spread(figures["p50"], 1), spread(figures["p99"], 1)
    header = ["pgbench at full speed", "Transactions a second", "Cost", "Median lag, ms", "p99, ms"]
    return table(header, rows)


def tables(samples: Samples) -> str:
    blocks = verdict_table(judge(samples))
    for part, title in TITLES.items():
        blocks += table(
            [title, "Thousand rows a second", "CPU for a row, µs", "Peak memory, MB"],
            [
                [name, spread(f["rate"], 1, 1000), spread(f["cpu"], 1), spread(f["memory"])]
                for name, f in readers_of(samples, part).items()
            ],
        )
    blocks += table(
        ["Latency", "Median, ms", "p99, ms"],
        [
            [name, spread(figures["p50"], 2), spread(figures["p99"], 2)]
            for name, figures in readers_of(samples, "latency").items()
        ],
    )
    return "\n\n".join(blocks + steady_table(samples))


def draw(samples: Samples) -> None:
    from matplotlib import figure, rcParams  # It is slow to load.

    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tidemark", "font.size": 9})
    parts = {part: readers_of(samples, part) for part in TITLES if readers_of(samples, part)}
    chart = figure.Figure(figsize=(8, 8), layout="constrained")
    heights = [len(readers) for readers in parts.values()]
    for (axes,), (part, readers) in zip(
        chart.subplots(len(parts), squeeze=False, height_ratios=heights), parts.items(), strict=True
    ):
        rates = [median(figures["rate"]) for figures in readers.values()]
        colors = ["#0b6e99" if name.startswith("Tidemark") else "#b4bcc2" for name in readers]
        axes.bar_label(axes.barh(list(readers), rates, color=colors), [f" {r:,.0f}" for r in rates])
        axes.set_title(f"{TITLES[part]}, rows a second", loc="left", fontweight="bold")
        axes.set(xticks=[], xlim=(0, max(rates) * 1.12), frame_on=False)
        axes.tick_params(length=0)
        axes.invert_yaxis()
    chart.savefig(CHART, metadata={"Date": None, "Creator": None})


def rewrite_docs(measured: Samples) -> None:
    """A part that was not measured keeps the runs that the last call saved."""
    samples: Samples = (json.loads(SAVED.read_text()) if SAVED.exists() else {}) | measured
    SAVED.write_text(json.dumps(samples))
    if len(judge(samples)) < sum(map(len, TARGETS.values())) or NO_FEED not in samples:
        print("the page stays as it is until every part has been measured")
        return
    marked = re.compile(r"(?<=<!-- speed -->\n).*(?=<!-- /speed -->)", re.DOTALL)
    PAGE.write_text(marked.sub(lambda _: tables(samples) + "\n", PAGE.read_text()))
    draw(samples)
