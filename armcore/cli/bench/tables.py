"""The results of `armcore bench`, for a person."""

from __future__ import annotations

import json
import shlex
from collections.abc import Sequence
from typing import Any

from armcore.cli.output import print_line, print_table
from armcore.profiler.table import Column, Record, shape_text


def _column(key: str, form: str = "{}", title: str = "") -> Column:
    """A row that lacks the key has a dash."""
    return Column(
        title or key.replace("_ms", " ms").replace("_", "-"),
        lambda row: "-" if row.get(key) is None else form.format(row[key]),
    )


def _words(key: str, title: str = "") -> Column:
    return _column(key, title=title)._replace(numeric=False)


def _name(key: str, title: str = "") -> Column:
    return _words(key, title)._replace(is_name=True)


def _ms(value: float) -> str:
    return f"{value:.3f}" if value >= 0.1 else f"{value:.5f}"


def _microseconds(key: str, title: str) -> Column:
    return Column(title, lambda row: f"{row[key] * 1e3:.1f}")


_THREADS, _SPREAD = _column("threads"), _column("spread", "{:.1%}")._replace(rank=1)
_MEDIAN = Column("median ms", lambda row: _ms(row["median_ms"]))
_US, _SPEED_UP = _microseconds("median_ms", "us"), _column("speed_up", "{:.2f}")
_EFFICIENCY = _column("efficiency", "{:.0%}")._replace(rank=2)
_SCALING = (_THREADS, _MEDIAN, _SPREAD, _SPEED_UP, _EFFICIENCY, _column("runs")._replace(rank=3))
_SPLIT = (_words("split"), _column("mws"), _column("windows"), _US, _SPREAD, _SPEED_UP)
_ARMCORE_IS = {"faster": "armcore is faster", "slower": "armcore is slower", "noise": "a tie"}


def heading(result: Record) -> str:
    rows = result.get("kernels") or result.get("schedules") or ()
    counts = {row["threads"] for row in rows}
    threads = f", threads: {counts.pop()}" if len(counts) == 1 else ""
    return f"{result['model']}, {result['isa']}{threads}"


def show(result: Record) -> None:
    if "timings" in result:
        _show_comparison(result)
        return
    print_line(heading(result), "bold")
    if "peers" in result:
        _show_race(result)
    elif "sweep" in result:
        print_table([*_SCALING, *_gflops(result)], result["sweep"])
    else:
        _show_sweep(result)
    if "sweep" in result and result["layer"]:
        print_line(f"Kernel: {result['kernel']}")


def _gflops(result: Record) -> list[Column]:
    column = Column("GFLOP/s", lambda row: f"{result['flops'] / row['median_ms'] / 1e6:.1f}")
    return [column] if result["layer"] else []


def _show_race(result: Record) -> None:
    inputs = ", ".join(f"{x['dtype']} {shape_text(x['shape'])}" for x in result["inputs"].values())
    print_line("{}; precision {precision}, rounding {rounding}".format(inputs, **result["options"]))
    rows = [row | {"name": "armcore"} for row in result["sweep"]]
    for row in result["peers"]:
        if "median_ms" in row:
            name = f"{row['name']} ({row['note']})" if row.get("note") else row["name"]
            outcome = _ARMCORE_IS[row["verdict"]] if row["status"] == "ok" else "wrong output"
            rows.append(row | {"name": name, "outcome": outcome})
    columns = [_words("name", "runtime"), _THREADS, _MEDIAN, _SPREAD]
    columns.append(_column("error", "{:.1g}")._replace(rank=2))
    columns += [_column("ratio", "{:.2f}"), Column("", lambda r: r.get("outcome", ""), False)]
    print_table(columns, sorted(rows, key=lambda row: row["threads"]))
    if any(row["status"] == "ok" for row in result["peers"]):
        print_line("A ratio is that runtime's time over armcore's.")
    reasons = [f"{row['name']}: {row['reason']}" for row in result["peers"] if "reason" in row]
    for reason in dict.fromkeys(reasons):
        print_line(reason, "yellow")


def _show_sweep(result: Record) -> None:
    rows = result.get("kernels") or result["schedules"]
    counts = sorted({row["threads"] for row in rows})
    for count in counts:
        if len(counts) > 1:
            print_line(f"threads: {count}", "bold")
        own = [row for row in rows if row["threads"] == count]
        if len({row["layer"] for row in own}) > 1:
            _show_layers(own)
        elif "kernels" in result:
            _show_kernels(own)
        else:
            print_table(_SPLIT, own)
        if sizes := [row for row in result.get("sizes", ()) if row["threads"] == count]:
            print_line()
            print_table([_column("size"), _microseconds("serial_ms", "serial us"), *_SPLIT], sizes)
        if "tuned" in result:
            _show_tuned([row for row in result["tuned"] if row["threads"] == count])


def _show_kernels(rows: Sequence[Record]) -> None:
    columns = [Column("kernel", lambda r: r["kernel"] + " (default)" * r["is_default"], False)]
    if "method" in rows[0]:
        columns += [
            _words("method")._replace(rank=4),
            _column("estimate", "{:,.0f}")._replace(rank=2),
        ]
    columns += [_US, _SPREAD, _column("gflops", "{:.1f}", "GFLOP/s")._replace(rank=3)]
    columns.append(Column("of the best", lambda r: f"{r['median_ms'] / rows[0]['median_ms']:.2f}"))
    print_table(columns, rows)


def _show_layers(rows: Sequence[Record]) -> None:
    from armcore._bench.sweeps import defaults_and_best

    def choice(row: Record) -> str:
        if "kernel" in row:
            return row["kernel"]
        return f"{row['split']}, {row['windows']} window{'s' * (row['windows'] != 1)}"

    records = []
    for default, best in defaults_and_best(rows):
        gain = default["median_ms"] / best["median_ms"]
        better = {} if best is default else {"faster": choice(best), "by": gain}
        records.append(default | {"default": choice(default).removeprefix("default, ")} | better)
    columns = [_name("layer"), _name("default"), _US, _name("faster"), _column("by", "{:.2f}")]
    print_table(columns, records)


def _show_tuned(rows: Sequence[Record]) -> None:
    if not rows:
        print_line("There is no faster kernel to force.")
    for row in rows:
        before, after = (_ms(row[key]["median_ms"]) for key in ("before", "after"))
        outcome = "no clear change" if row["verdict"] == "noise" else row["verdict"]
        print_line(f"With the faster kernels the model takes {after} ms, not {before}: {outcome}.")
        if row["verdict"] == "faster":
            flags = (shlex.quote(f"{layer}={kernel}") for layer, kernel in row["kernels"].items())
            print_line(" ".join(f"--kernel {flag}" for flag in flags))


def _show_comparison(result: Record) -> None:
    def side(key: str) -> list[Column]:
        return [
            Column(f"{key} ms", lambda row: _ms(row[key]["median_ms"]) if row[key] else "-"),
            Column("spread", lambda row: f"{row[key]['spread']:.1%}" if row[key] else "-"),
        ]

    def text(value: Any) -> str:
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    print_line(f"From {result['before']} to {result['after']}", "bold")
    columns = [_name("name", "what"), _THREADS, *side("before"), *side("after")]
    print_table([*columns, _column("change", "{:+.1%}"), _words("verdict")], result["timings"])
    if not result["same_work"]:
        print_line("The two did not time the same work.", "yellow")
    print_line("The set-ups differ:" if result["differences"] else "No recorded setting differs.")
    for row in result["differences"]:
        print_line(f"  {row['setting']}: {text(row['before'])} -> {text(row['after'])}")
    if result["not_recorded"]:
        print_line(f"Not recorded in both files: {', '.join(result['not_recorded'])}.")
