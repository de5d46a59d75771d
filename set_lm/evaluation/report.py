"""A comparison as one HTML page that needs no other file. Jinja escapes the user's text."""

from base64 import b64encode
from typing import Any

import jinja2
import numpy as np

from set_lm.finetuning.confusion_plot import confusion_png
from set_lm.progress import points
from set_lm.storage.png import png_bytes

from .conclusion import conclusion, titles
from .tables import shown_table

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Does grammar help?</title>
<style>
body { font: 16px/1.5 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem; color: #222 }
table { border-collapse: collapse; width: 100%; margin: 1rem 0 }
th, td { padding: .3rem .6rem; border-bottom: 1px solid #ddd; text-align: left; vertical-align: top }
td { overflow-wrap: anywhere }
.number { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap }
.name { white-space: nowrap }
.wide { overflow-x: auto }
img { max-width: 100% }
summary { font-weight: 600; cursor: pointer; margin: .6rem 0 }
</style>
<h1>Does grammar help?</h1>
{% for line in conclusion %}
<p>{{ line }}</p>
{% endfor %}
<p>The baseline is {{ model }}, with {{ shape }}. The data has {{ data }}.
Each score is the {{ metric }} in percent on {{ examples }} {{ split }} examples{% if seeds > 1 %}, as the mean and the
standard deviation of {{ seeds }} runs{% endif %}.</p>
<div class="wide"><table>
<tr>{% for cell in header %}<th{% if not (loop.first or loop.last) %} class="number"{% endif %}>{{ cell }}{% endfor %}
{% for row in rows %}
<tr>{% for cell in row %}<td class="{{ "name" if loop.first or loop.last else "number" }}">{{ cell }}{% endfor %}
{% endfor %}
</table></div>
{% for overlap in overlaps %}<p><strong>{{ overlap }}</strong></p>{% endfor %}
<img alt="Scores and differences of the variants" src="{{ plot | png }}">
<h2>Each variant{{ ", at the largest size" if is_curve }}</h2>
<p>The counts are those of an average run. The confusion matrices and the examples are from the first.</p>
{% for name, variant in variants.items() %}
<details {{ "open" if loop.index <= 2 }}><summary>{{ names[name] }}</summary>
{% for warning in variant.warnings %}<p><strong>{{ warning }}</strong></p>{% endfor %}
{% if variant.interval %}
<p>Closer to the right answer than the baseline: {{ "%.1f" % variant.won }} examples, worth
{{ variant.worth_of_wins | points("+") }} points. Further from it: {{ "%.1f" % variant.lost }}. With those, the rest
is worth {{ variant.worth_of_losses | points("+") }}, which makes {{ variant.difference | points("+") }} in all.</p>
{% endif %}
{% if variant.confusion %}
<img alt="Confusion matrix" src="{{ confusion_png(**variant.confusion) | png }}">{% endif %}
{% if variant.examples %}
<table><tr><th>text<th>right answer<th>the baseline's answer<th>this variant's answer
{% for example in variant.examples %}<tr>{% for cell in example %}<td>{{ cell }}{% endfor %}{% endfor %}
</table>
{% endif %}
</details>
{% endfor %}
</html>
"""


def _scores_png(variants: dict[str, dict[str, Any]], metric: str) -> bytes:
    """Each seed's score, beside each variant's difference from the baseline and its interval."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 1.2 + 0.4 * len(variants)), layout="constrained")
    scores, differences = figure.subplots(1, 2, sharey=True)
    for row, variant in enumerate(variants.values()):
        scores.plot(np.multiply(100, variant["scores"]), [row] * len(variant["scores"]), "o", color="C0", alpha=0.5)
        scores.plot(100 * variant["mean"], row, "|", color="black", markersize=16)
        if "interval" in variant:
            differences.plot(np.multiply(100, variant["interval"]), [row, row], color="C0")
            differences.plot(100 * variant["difference"], row, "o", color="C0")
    differences.axvline(0, color="grey", linewidth=1)
    differences.set_xlabel("difference from the baseline, with its interval")
    scores.set_yticks(range(len(variants)), [name[-40:] for name in variants], parse_math=False)
    scores.set(xlabel=f"{metric} of each seed, and the mean", ylim=(len(variants) - 0.5, -0.5))
    return png_bytes(figure)


def _curves_png(by_size: list[dict[str, Any]], metric: str, names: dict[str, str]) -> bytes:
    """Each variant's mean score by the size of the training set, beside its difference from the baseline."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4.5), layout="constrained")
    scores, differences = figure.subplots(1, 2, sharex=True)
    sizes = np.array([at_size["train_size"] for at_size in by_size])
    for number, (name, shown) in enumerate(names.items()):
        curve = [at_size["variants"][name] for at_size in by_size]
        style = {"color": f"C{number - 1}" if number else "black", "marker": "os^D"[number // 11 % 4]}
        scores.plot(sizes, [100 * one["mean"] for one in curve], label=shown[-40:], **style)
        if number:
            beside = sizes * 1.02 ** (number - len(names) / 2)  # so that the intervals do not hide each other
            radii = [100 * (one["interval"][1] - one["difference"]) for one in curve]
            differences.errorbar(beside, [100 * one["difference"] for one in curve], radii, elinewidth=1, **style)
    differences.axhline(0, color="black", linewidth=1)
    for axes, title in ((scores, metric), (differences, "difference from the baseline, with its interval")):
        axes.set(xscale="log", xlabel="training examples", ylabel=title)
        axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
        axes.minorticks_off()
    for text in figure.legend(loc="outside right upper", frameon=False).get_texts():
        text.set_parse_math(False)
    return png_bytes(figure)


def render_report(comparison: dict[str, Any]) -> str:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True)
    environment.filters |= {"points": points, "png": lambda png: f"data:image/png;base64,{b64encode(png).decode()}"}
    names, metric = titles(comparison, comparison["names_in_report"]), comparison["metric"]
    if len(comparison["by_size"]) > 1:
        plot = _curves_png(comparison["by_size"], metric, names)
    else:
        plot = _scores_png({names[name]: variant for name, variant in comparison["variants"].items()}, metric)
    header, rows = shown_table(comparison, names)
    shown = {"conclusion": conclusion(comparison, names), "header": header, "rows": rows}
    return environment.from_string(_PAGE).render(
        comparison | shown, names=names, plot=plot, confusion_png=confusion_png
    )
