"""Response families and links: the loss and its derivatives in the linear predictor. They know nothing of X."""

from dataclasses import replace

from riata.errors import InputError, listing
from riata.families.base import Family, Loss, Response
from riata.families.binomial import Binomial, QuasiBinomial, are_proportions
from riata.families.gaussian import Gaussian
from riata.families.negative_binomial import NegativeBinomial
from riata.families.power import Gamma, Poisson, QuasiPoisson, Tweedie

__all__ = [
    "Binomial",
    "Family",
    "Gaussian",
    "Loss",
    "NegativeBinomial",
    "Poisson",
    "Response",
    "Tweedie",
    "are_proportions",
    "resolve",
]

_USUAL = Gaussian(), Binomial(), Poisson(), QuasiBinomial(), QuasiPoisson(), NegativeBinomial(), Gamma()
BY_NAME = {family.name: family for family in _USUAL}


def resolve(family: object, link: object = None) -> Family:
    """The family that a user's `family` and `link` options stand for."""
    chosen = BY_NAME.get(family) if isinstance(family, str) else family
    if not isinstance(chosen, Family):
        raise InputError(
            f"family must be one of {listing(list(BY_NAME))}, or an object such as riata.Tweedie(power=1.5), "
            f"not {family!r}"
        )
    return chosen if link is None else replace(chosen, link=link)  # type: ignore[arg-type]
