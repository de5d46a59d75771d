"""Results for people to read, on standard output."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table

from set_lm.progress import duration, points, shown_score

if TYPE_CHECKING:
    from set_lm.corpus.shards import Corpus

_MOST_CONFUSION_CLASSES = 8  # a larger confusion matrix does not fit a terminal


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200  # so that tables in a log file are not wrapped
    return console


def _line(text: str = "") -> None:
    _console().print(text, soft_wrap=True)


def _table(header: list[str], rows: Iterable[Iterable[object]], text_columns: int = 1) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for number, title in enumerate(header):
        table.add_column(title, justify="left" if number < text_columns else "right", overflow="fold")
    for row in rows:
        table.add_row(*(f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row))
    _console().print(table)
    _line()


def _show_statistics(manifest: dict[str, Any]) -> None:
    from set_lm.corpus.inspection import mean_sentence_words, remarks

    counts = manifest["counts"]
    rows = ((unit, outcome.replace("_", " "), count) for unit in counts for outcome, count in counts[unit].items())
    _table(["unit", "outcome", "count"], rows, text_columns=2)
    _line(f"A sentence has {mean_sentence_words(manifest):.1f} words on average. Shards: {len(manifest['shards'])}.")
    for remark in remarks(manifest):
        _line(remark)


def show_prepared(config: Any, manifest: dict[str, Any] | None) -> None:
    if manifest is not None:
        _show_statistics(manifest)
        _line(f"The corpus is in {config.out}.")


def show_corpus(config: Any, corpus: "Corpus") -> None:
    from set_lm.corpus.inspection import draw_figure, sample_sentences, sentence_records

    if config.jsonl:
        for record in sentence_records(corpus):
            print(json.dumps(record))
        return
    _show_statistics(corpus.manifest)
    for sentence in sample_sentences(corpus, config.samples):
        _line(f"\n{sentence}")
    if config.figure:
        draw_figure(corpus.manifest, Path(config.figure))
        _line(f"\nDrew {config.figure}.")
    else:
        _line("\nTo draw sentence lengths and tag frequencies, add --figure FILE.png.")


def show_pretraining(config: Any, result: dict[str, Any]) -> None:
    if estimate := result.get("estimate"):
        rows = {
            "parameters": estimate["parameters"],
            "tokens": estimate["tokens"],
            "passes over the corpus": f"{estimate['passes_over_corpus']:,.2f}",
            "micro-batches per step and device": estimate["micro_batches_per_step"],
            "peak memory per device": f"{estimate['peak_memory_bytes'] / 2**30:.1f} GiB",
            "tokens/s": round(estimate["tokens_per_s"]),
            "estimated time": duration(estimate["seconds"]),
        }
        _table(["dry run", ""], rows.items())
        return
    _table(["validation", ""], ((name, shown_score(name, score)) for name, score in result["validation"].items()))
    _line(f"The model is in {Path(config.out) / 'final'}.")


def show_blimp(config: Any, metrics: dict[str, Any]) -> None:
    groups = [*metrics["phenomena"].items(), ("all", metrics["test"])]
    _table(["phenomenon", "accuracy", "pairs"], ((name, points(one["accuracy"]), one["pairs"]) for name, one in groups))
    _line("Accuracy is in percent, and chance is 50." + (f" The results are in {config.out}." if config.out else ""))


def _show_details(details: dict[str, Any]) -> None:
    scores = details["classes"]
    names = ("precision", "recall", "f1")
    _table(["class", *names, "support"], ((c, *(points(s[n]) for n in names), s["support"]) for c, s in scores.items()))
    labels, counts = details["confusion"]["labels"], details["confusion"]["counts"]
    if len(labels) <= _MOST_CONFUSION_CLASSES:
        _table(["true \\ predicted", *labels], ([label, *row] for label, row in zip(labels, counts, strict=True)))


def show_scores(config: Any, results: dict[str, dict[str, Any]]) -> None:
    if len(results) == 1:
        (details,) = (summary["details"] for summary in results.values())
        split = "test" if "test" in details else "validation"
        if details[split]:
            _line(f"The best run on the {split} set:")
            _show_details(details[split])
    rows = []
    for name, summary in results.items():
        for split, baselines in summary["majority_baseline"].items():
            for metric, baseline in baselines.items():
                spread = f" ± {points(summary['spread'][split][metric])}" if summary["spread"] else ""
                score = points(summary[split][metric]) + spread
                rows.append((name, split, metric, score, points(baseline), f"{summary['lr']:g}"))
    _table(["task", "split", "metric", "score", "majority baseline", "lr"], rows, text_columns=3)
    for kind in ("overlaps", "warnings", "notes"):  # the remarks that matter most come right after the scores
        for name, summary in results.items():
            for remark in summary[kind]:
                _line(f"{name}: {remark}")
    seeds = f", as the mean and standard deviation of {config.seeds} seeds" if config.seeds > 1 else ""
    _line(f"Scores are in percent{seeds}. The results are in {config.out}.")


def show_comparison(config: Any, comparison: dict[str, Any]) -> None:
    rows = []
    for name, variant in comparison["variants"].items():
        judged: tuple[str, ...] = ()
        if "interval" in variant:
            interval = " to ".join(points(end, "+") for end in variant["interval"])
            judged = (points(variant["difference"], "+"), interval, variant["verdict"])
        rows.append((name, f"{variant['lr']:g}", points(variant["mean"]), *judged))
    rows.append(("majority baseline", "", points(comparison["majority_baseline"])))
    _table(
        ["variant", "lr", f"{comparison['split']} {comparison['metric']}", "difference", "95% interval", "verdict"],
        rows,
    )
    for remark in (*comparison["overlaps"], *comparison["notes"]):
        _line(remark)
    for name, variant in comparison["variants"].items():
        for warning in variant["warnings"]:
            _line(f"{name}: {warning}")
    for line in comparison["conclusion"]:
        _line(line)
    _line(f"The report is {Path(config.out) / 'report.html'}.")
    for name, shown in comparison["names_in_report"].items():
        if shown != name:
            _line(f"To keep paths out of the report, {name} is called {shown} there.")


def show_export(config: Any, commit: str | None) -> None:
    _line(f"The export is in {config.out}; its README.md shows how to load it.")
    if commit:
        _line(f"Uploaded as {commit}")
