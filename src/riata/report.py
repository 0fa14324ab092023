"""One self-contained HTML page about a result."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riata.errors import InputError, listing
from riata.files import File, replacing
from riata.inference import GLM, summary
from riata.results import CV, Model, Path, Schema, Table
from riata.results.table import Report, escaped
from riata.results.text import counted
from riata.version import __version__

_MOST_ROWS = 500
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c1c1c; background: #fff;
       max-width: 56rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.5rem } h2 { font-size: 1.15rem; margin-top: 2.2rem; border-bottom: 1px solid #ddd }
h1, p, li, dd { overflow-wrap: anywhere }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: .92rem }
th, td { padding: .2rem .7rem; border-bottom: 1px solid #eee } th { border-bottom-color: #999 }
section > div { overflow-x: auto } img { max-width: 100% }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .2rem 1.2rem } dt { color: #555 } dd { margin: 0 }
figure { margin: 1.2rem 0 } figcaption { color: #555; font-size: .9rem }
pre { background: #f4f4f4; padding: .8rem; white-space: pre-wrap; overflow-wrap: anywhere }
"""
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


@dataclass(frozen=True)
class Origin:
    """The command that made a result, and the file that it read."""

    data: str
    command: str


def write(result: Model | Path | CV, file: File, origin: Origin | None = None) -> None:
    schema = result.schema
    title = summary.title(result) if isinstance(result, GLM) else schema.title(result.l1_ratio)
    if isinstance(result, GLM):
        body = _of_glm(result)
    elif isinstance(result, Model):
        body = _of_model(
            result, [_paragraph(f"The model is {schema.recipe.name(result.l1_ratio)}, with λ = {result.lam:.4g}.")]
        )
    else:
        body = _of_cv(result) if isinstance(result, CV) else _of_path(result)
    _write(title, schema, body, file, origin)


def write_summary(
    found: Report, schema: Schema, draw: Callable[[Any], object], caption: str, file: File, origin: Origin | None
) -> None:
    """For a result that one table and one plot show."""
    body = [
        ("Findings", [_bullets([*found.facts, *found.findings]), _figure(draw, caption, 5.4)]),
        ("Columns", [found.shown._repr_html_()]),
    ]
    _write(found.heading, schema, body, file, origin)


def _write(title: str, schema: Schema, body: Iterable[Section], file: File, origin: Origin | None) -> None:
    repeat = _paragraph(f"With riata {__version__}, the same data gives the same result:")
    sections = [
        ("Data", [_data(schema, origin)]),
        *body,
        ("To repeat this", [repeat, f"<pre>{escaped(origin.command if origin else schema.call)}</pre>"]),
    ]
    page = (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escaped(title)}</title><style>{_STYLE}</style></head>\n<body><h1>{escaped(title)}</h1>\n"
        + "".join(f"<section><h2>{heading}</h2>{''.join(parts)}</section>\n" for heading, parts in sections)
        + "</body></html>\n"
    )
    with replacing(file) as stream:
        stream.write(page.encode("utf-8", "backslashreplace"))


Section = tuple[str, list[str]]


def _data(schema: Schema, origin: Origin | None) -> str:
    facts, layout = {"File": origin.data} if origin else {}, schema.layout
    facts["Rows"] = " ".join([f"{schema.n_rows:,} used.", *schema.on_rows])
    settings = "".join(f", {name} {value:.4g}" for name, value in schema.family.settings.items())
    facts["Family"] = f"{schema.family.title}, with the {schema.family.link} link{settings}"
    if layout and layout.responses:
        facts["Response"] = ", ".join(response.text for response in layout.responses)
    if schema.classes is not None and schema.outputs:
        facts["Classes"] = listing(schema.classes.tolist(), 20)
    elif schema.classes is not None:
        facts["Event"] = schema.event
    variables = [*layout.encoding.numbers, *layout.encoding.variables] if layout else schema.input_names
    facts["Predictors"] = f"{len(variables):,}: {listing(variables, 20)}" if len(variables) else "none"
    if layout and (
        factors := [f"{f.expression.text} ({f.width:,} levels)" for f in layout.encoding.factors if f.levels]
    ):
        facts["Factors"] = ", ".join(factors[:20]) + " and more" * (len(factors) > 20)
    facts |= {
        option.replace("_", " ").capitalize(): column for option, column in ((layout and layout.roles) or {}).items()
    }
    return (
        "<dl>" + "".join(f"<dt>{escaped(key)}</dt><dd>{escaped(value)}</dd>" for key, value in facts.items()) + "</dl>"
    )


def _of_cv(cv: CV) -> Iterator[Section]:
    curve, error = cv.curve, cv.curve.measure
    places = list(cv.choices.values())
    columns = {
        "lambda": curve.lambdas[places],
        error: curve.mean[places],
        "standard error": curve.se[places],
        "selected": cv.path.df[places],
    }
    mixes = f" Of {len(cv.curves)} settings, the best was {curve.label}." * (len(cv.curves) > 1)
    choice = [
        _paragraph(
            f"λ was {cv.scheme}.{mixes} The model below is the "
            "simplest whose held-out score is within one standard error of the best. The best score is slightly "
            "optimistic, because it was picked from many."
        ),
        Table("choice", tuple(cv.choices), columns)._repr_html_(),
        _figure(cv.plot, "Held-out error along the grid of λ."),
        _figure(
            lambda axes: cv.path.plot(axes).axvline(cv.lambda_1se, color="#333333", ls=":"),
            "Each coefficient along the grid. The dotted line marks the model.",
        ),
    ]
    return _of_model(cv.one_se, choice, cv.cautions)


def _of_path(path: Path) -> Iterator[Section]:
    table = replace(path.table(20), note="No λ was chosen; fit_cv chooses one.")
    yield "Coefficients", [_figure(path.plot, "Each coefficient along the grid of λ."), table._repr_html_()]
    yield "Diagnoses", [_bullets([_on_convergence(bool(path.converged.all()), float(path.kkt.max()))])]


def _of_model(model: Model, choice: list[str], cautions: Sequence[str] = ()) -> Iterator[Section]:
    yield "The choice", choice
    count, table = len(model.coef), model.table(_MOST_ROWS)
    intro = (
        f"The model has {model.df:,} of {counted(count, 'column')}, and explains {model.deviance_ratio:.1%} of the "
        "deviance on the training rows."
    )
    height = 1.4 + 0.26 * min(max(int(np.count_nonzero(model.coef)), 3), 30)
    yield (
        "Coefficients",
        [
            _paragraph(intro),
            _figure(model.plot, "The largest effects, per standard deviation.", height),
            table._repr_html_(),
        ],
    )
    findings = [_on_convergence(model.converged, model.kkt), *cautions]
    findings += [f"The unpenalised columns {listing(model.aliased)} are aliased, and set to 0."] * bool(model.aliased)
    findings.append(
        "The penalty shrinks the coefficients, and may pick one of several correlated columns for the group. "
        "Ordinary p-values and intervals would not be valid for them; "
        "riata's debias, sample_split and stability allow for the selection."
    )
    yield "Diagnoses", [_bullets(findings)]


def _of_glm(glm: GLM) -> Iterator[Section]:
    found, height = glm.summary(_MOST_ROWS), 1.4 + 0.26 * min(max(len(glm.terms) - 1, 3), 30)
    yield "The fit", [_bullets(["No penalty was used, and no column was selected.", *found.facts])]
    yield (
        "Coefficients",
        [found.shown._repr_html_(), _figure(glm.plot_coefficients, "Estimates with their 95% limits.", height)],
    )
    try:
        picture = (
            _figure(glm.plot, "Four views of the residuals.", 7.5, panels=(2, 2)) if glm.schema.family.is_by_row else ""
        )
    except InputError as reason:
        picture = _paragraph(f"There is no plot of the residuals: {reason}.")
    yield "Diagnoses", [_bullets(found.findings), picture]


def _on_convergence(converged: bool, kkt: float) -> str:
    if not converged:
        return "The fit did NOT converge, so do not rely on these numbers."
    return f"The fit converged: the optimality conditions hold to {kkt:.0e} of λ in every column."


def _paragraph(text: str) -> str:
    return f"<p>{escaped(text)}</p>"


def _bullets(texts: Sequence[str]) -> str:
    return "<ul>" + "".join(f"<li>{escaped(text)}</li>" for text in texts if text) + "</ul>"


def _figure(draw: Callable[[Any], object], caption: str, height: float = 4.6, panels: tuple[int, int] = (1, 1)) -> str:
    """As an image, so that nothing in the picture can act on the page. The browser draws its text."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    svg = io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "riata"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((9, height), layout="constrained")
        draw(figure.subplots(*panels))
        figure.savefig(svg, format="svg", metadata={"Date": None}, dpi=150)
    source = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    return f'<figure><img src="{source}" alt="{escaped(caption)}"><figcaption>{escaped(caption)}</figcaption></figure>'
