"""A comparison as one HTML page that needs no other file. Jinja escapes the user's text."""

from base64 import b64encode
from typing import Any

import jinja2
import numpy as np

from set_lm.finetuning.confusion_plot import confusion_png
from set_lm.progress import points
from set_lm.scoring.remarks import BASELINE_TITLES, shown_interval
from set_lm.storage.png import png_bytes

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Does grammar help?</title>
<style>
body { font: 16px/1.5 system-ui, sans-serif; max-width: 64rem; margin: 2rem auto; padding: 0 1rem; color: #222 }
table { border-collapse: collapse; width: 100%; margin: 1rem 0 }
th, td { padding: .3rem .6rem; border-bottom: 1px solid #ddd; text-align: left; vertical-align: top }
td { overflow-wrap: anywhere }
.number { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap }
img { max-width: 100% }
summary { font-weight: 600; cursor: pointer; margin: .6rem 0 }
</style>
<h1>Does grammar help?</h1>
{% for line in conclusion %}
<p>{% if loop.first %}<strong>{{ line }}</strong>{% else %}{{ line }}{% endif %}</p>
{% endfor %}
<p>{{ metric }} in percent on {{ examples }} {{ split }} examples, over {{ seeds }} seed{{ "s" if seeds > 1 }}.
{% for name, score in baselines.items() %}The {{ titles[name] }} scores {{ score | points }}. {% endfor %}</p>
<table>
<tr><th>variant<th class="number">learning rate<th class="number">{{ metric }}<th class="number">95% interval
<th class="number">difference<th class="number">95% interval<th>verdict
{% for name, variant in variants.items() %}
<tr><td>{{ name }}<td class="number">{{ variant.lr }}<td class="number">{{ variant.mean | points }}
<td class="number">{{ variant.score_interval | interval }}
{% if variant.interval %}<td class="number">{{ variant.difference | points("+") }}
<td class="number">{{ variant.interval | interval(sign="+") }}
<td>{{ variant.verdict }}{% else %}<td><td><td>{% endif %}
{% endfor %}
</table>
{% for overlap in overlaps %}<p><strong>{{ overlap }}</strong></p>{% endfor %}
<img alt="Scores and differences of the variants" src="{{ scores_png(variants, metric) | png }}">
<h2>Each variant, with the first seed</h2>
{% for name, variant in variants.items() %}
<details {{ "open" if loop.index <= 2 }}><summary>{{ name }}</summary>
{% for warning in variant.warnings %}<p><strong>{{ warning }}</strong></p>{% endfor %}
{% if variant.confusion %}
<img alt="Confusion matrix" src="{{ confusion_png(**variant.confusion) | png }}">{% endif %}
{% if variant.interval %}
{% if is_regression %}
<p>Closer to the right value than the baseline: {{ variant.won }} examples. Further from it: {{ variant.lost }}.</p>
{% else %}
<p>Right where the baseline is wrong: {{ variant.won }} examples. Wrong where it is right: {{ variant.lost }}.</p>
{% endif %}
{% if variant.examples %}<table><tr><th>text
{% if is_regression %}<th>right value<th>the baseline's answer<th>this variant's answer
{% else %}<th>right answer, given by this variant<th>the baseline's answer{% endif %}
{% for example in variant.examples %}<tr>{% for cell in example %}<td>{{ cell }}{% endfor %}{% endfor %}
</table>{% endif %}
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
    differences.set_xlabel("difference from the baseline, with its 95% interval")
    scores.set_yticks(range(len(variants)), [name[-32:] for name in variants], parse_math=False)
    scores.set(xlabel=f"{metric} of each seed, and the mean", ylim=(len(variants) - 0.5, -0.5))
    return png_bytes(figure)


def render_report(comparison: dict[str, Any]) -> str:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True)
    environment.filters |= {"points": points, "png": lambda png: f"data:image/png;base64,{b64encode(png).decode()}"}
    environment.filters["interval"] = shown_interval
    pictures = {"scores_png": _scores_png, "confusion_png": confusion_png}
    return environment.from_string(_PAGE).render(**comparison, **pictures, titles=BASELINE_TITLES)
