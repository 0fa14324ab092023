"""Response families: the loss and its derivatives in the linear predictor. They know nothing of X or penalties."""

from riata.errors import InputError, listing
from riata.families.base import Family, Loss, Response
from riata.families.binomial import Binomial
from riata.families.gaussian import Gaussian
from riata.families.poisson import Poisson

__all__ = ["Binomial", "Family", "Gaussian", "Loss", "Poisson", "Response", "resolve"]

BY_NAME = {family.name: family for family in (Gaussian(), Binomial(), Poisson())}


def resolve(family: object, link: object = None) -> Family:
    """The family that a user's `family` and `link` options stand for."""
    chosen = BY_NAME.get(family) if isinstance(family, str) else family
    if not isinstance(chosen, Family):
        raise InputError(f"family must be one of {listing(list(BY_NAME))}, not {family!r}")
    if link not in (None, chosen.link):
        raise InputError(f"the {chosen.name} family has the {chosen.link!r} link, not {link!r}")
    return chosen
