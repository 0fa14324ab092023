"""Which families, penalties and options go together. The others are refused here, with the reason."""

from __future__ import annotations

from riata import checks
from riata.arrays import Indices
from riata.errors import InputError, listing
from riata.families import Family
from riata.options import PenaltyOptions
from riata.penalties import CONCAVITIES, Form

PENALTIES = ("elastic_net", *CONCAVITIES)

_JOINED, _STACKED = "its loss joins each event to the other rows at risk", "it has several coefficients for each column"
_GROUPS, _CONCAVE = "it is not a sum over single coefficients", "it is not convex"

_OBSTACLES = {
    "lower or upper": {_STACKED, _GROUPS, _CONCAVE},
    "relax=True": {_JOINED, _STACKED},
    "corrected=True": {_GROUPS, _CONCAVE},
    "adaptive=True": {_STACKED, _GROUPS, _CONCAVE},
    "budget": {_STACKED, _CONCAVE},
    "max_columns": {_STACKED, _CONCAVE},
    'folds="loo"': {_JOINED, _STACKED, _GROUPS, _CONCAVE},
    "forward selection": {_JOINED, _STACKED, _GROUPS, _CONCAVE},
    "a grouping report": {_STACKED},
    "a concave penalty": {_STACKED},
}


def require_pairing(feature: str, family: Family, form: Form) -> None:
    """`feature` is a key of the table above."""
    for is_present, subject, reason in (
        (family.joins_rows, f"the {family.name} family", _JOINED),
        (family.is_stacked, "several responses" if family.is_quadratic else f"the {family.name} family", _STACKED),
        (form.has_groups, "a group penalty", _GROUPS),
        (form.concave, f'penalty="{form.concave}"', _CONCAVE),
    ):
        if is_present and reason in _OBSTACLES[feature]:
            raise InputError(f"{feature} does not go with {subject}, because {reason}")


def form_of(options: PenaltyOptions, family: Family, labels: Indices | None) -> Form:
    """`family` has seen y, and `labels` are the columns' groups."""
    if not isinstance(options.penalty, str) or (name := options.penalty.lower()) not in PENALTIES:
        raise InputError(
            f"penalty must be one of {listing(PENALTIES)}, not {options.penalty!r}; "
            "l1_ratio chooses between the lasso and ridge, and feature_groups gives the group lasso"
        )
    share, concavity = checks.number(options.lasso_share, "lasso_share", 0, 1), None
    if share and labels is None and not family.groups_outputs:
        raise InputError("lasso_share selects inside groups, so it needs feature_groups")
    if name in CONCAVITIES:
        require_pairing("a concave penalty", family, Form())
        if labels is not None:
            raise InputError(f'penalty="{name}" acts on single coefficients, so it does not go with feature_groups')
        usual, limit = CONCAVITIES[name]
        concavity = checks.number(usual if options.concavity is None else options.concavity, "concavity", 0, 1e12)
        if concavity <= limit:
            raise InputError(f'concavity must be over {limit:g} for penalty="{name}", not {concavity:g}')
    elif options.concavity is not None:
        raise InputError('concavity is for penalty="mcp" or "scad"')
    return Form(name if concavity else None, concavity, labels, share, family.n_outputs, family.groups_outputs)


def require_options(
    options: PenaltyOptions, family: Family, form: Form, *, has_bounds: bool, fit_intercept: bool
) -> None:
    if family.is_bounded and not fit_intercept:
        raise InputError(
            f"under the {family.link} link a penalised fit needs an intercept, or its null model has no mean"
        )
    if options.standardize_response and not family.is_least_squares:
        raise InputError(f"standardize_response is for the gaussian family with one response, not {family.title}")
    if options.corrected and not family.is_least_squares:
        raise InputError(
            f"corrected=True is for the gaussian family with one response, not {family.title}"
            + "; try relax=True" * family.is_by_row
        )
    if options.corrected and options.relax:
        raise InputError("corrected and relax both undo shrinkage, so choose one")
    for name in "relax", "corrected", "adaptive":
        if getattr(options, name):
            require_pairing(f"{name}=True", family, form)
    if has_bounds:
        require_pairing("lower or upper", family, form)
