"""Response families and links: the loss and its derivatives in the linear predictor. They know nothing of X."""

from dataclasses import replace

from riata.arrays import Floats
from riata.errors import InputError, listing
from riata.families.base import Family, Loss, ObservedLoss, Response
from riata.families.binomial import Binomial, QuasiBinomial, are_proportions
from riata.families.cox import Cox, CoxLoss
from riata.families.custom import CustomFamily
from riata.families.gaussian import Gaussian
from riata.families.huber import Huber
from riata.families.negative_binomial import NegativeBinomial
from riata.families.power import Gamma, Poisson, QuasiPoisson, Tweedie
from riata.families.stacked import MOST_OUTPUTS, Multinomial, SeveralGaussian

__all__ = [
    "MOST_OUTPUTS",
    "Binomial",
    "Cox",
    "CoxLoss",
    "CustomFamily",
    "Family",
    "Gaussian",
    "Huber",
    "Loss",
    "Multinomial",
    "NegativeBinomial",
    "ObservedLoss",
    "Poisson",
    "Response",
    "SeveralGaussian",
    "Tweedie",
    "are_proportions",
    "plain_loss",
    "resolve",
]

_USUAL = (
    Gaussian(),
    Binomial(),
    Poisson(),
    QuasiBinomial(),
    QuasiPoisson(),
    NegativeBinomial(),
    Gamma(),
    Multinomial(),
    Cox(),
    Huber(),
)
BY_NAME = {family.name: family for family in _USUAL}


def plain_loss(weights: Floats) -> Loss:
    """Least squares without a response, for what depends on X and the weights alone."""
    return Loss(Gaussian(), zeros := 0 * weights, zeros, weights, None)


def resolve(family: object, link: object = None) -> Family:
    """The family that a user's `family` and `link` options stand for."""
    chosen = BY_NAME.get(family) if isinstance(family, str) else family
    if not isinstance(chosen, Family):
        raise InputError(
            f"family must be one of {listing(list(BY_NAME), 20)}, or an object such as riata.Tweedie(power=1.5), "
            f"not {family!r}"
        )
    return chosen if link is None else replace(chosen, link=link)  # type: ignore[arg-type]
