"""Each family and link against finite differences and SciPy's distributions."""

import numpy as np
import pytest
from glm_oracle import MEANS, PAIRS, SLOPES, variance
from numpy.testing import assert_allclose
from scipy import integrate, stats

import riata
from riata import families
from riata.families.links import LINKS

MEAN, Y = np.array([0.1, 0.3, 0.5, 0.9]), np.array([0.0, 1.0, 0.25, 0.9])


def made(name, link):
    family = {"tweedie": riata.Tweedie(1.5), "negative_binomial": riata.NegativeBinomial(2)}.get(name, name)
    return families.resolve(family, link)


@pytest.mark.parametrize("name", LINKS)
def test_links(name):
    link, step = LINKS[name], 1e-6
    eta = link.of(MEAN)
    assert_allclose([link.mean(eta), MEANS[name](eta)], [MEAN, MEAN])
    assert_allclose(link.slope(eta), SLOPES[name](eta))
    bend = (link.slope(eta + step) - link.slope(eta - step)) / (2 * step)
    assert_allclose(link.trend(eta) * link.slope(eta), bend, atol=1e-8)


@pytest.mark.parametrize(("name", "link"), PAIRS)
def test_the_deviance_is_the_integral_of_the_quasi_score(name, link):
    family, y = made(name, link), np.where(Y == 0, 2, Y) if name == "gamma" else Y
    eta = LINKS[link].of(MEAN)
    halves, slopes, curvatures = family.row_losses(y, family.constants(y), eta)
    expected = [
        integrate.quad(lambda t, v=v: (t - v) / variance(name, t, 2), v, m)[0] for v, m in zip(y, MEAN, strict=True)
    ]
    assert_allclose(halves, expected, rtol=1e-7, atol=1e-14)
    assert_allclose(slopes, (MEAN - y) * SLOPES[link](eta) / variance(name, MEAN, 2), atol=1e-14)
    assert_allclose(curvatures, SLOPES[link](eta) ** 2 / variance(name, MEAN, 2))


@pytest.mark.parametrize(("link", "loss"), [("logit", 40), ("probit", -stats.norm.logcdf(-40)), ("cloglog", 40)])
def test_binomial_losses_are_exact_far_in_a_tail(link, loss):
    family, y = made("binomial", link), np.array([1.0, 0.0, 1.0])
    with np.errstate(all="ignore"):
        found = np.array(family.row_losses(y, np.zeros(3), np.array([-40.0, -1e4, 1e4])))
    assert found[0, 0] == pytest.approx(loss, rel=1e-14)
    assert np.abs(found[:, 1:]).max() < 1e-100


@pytest.mark.parametrize("power", [1.05, 1.5, 1.95])
@pytest.mark.parametrize("dispersion", [1e-4, 0.3, 30])
def test_the_tweedie_series_is_a_compound_poisson_density(power, dispersion):
    y, counts = np.array([[0.02], [1.0], [40.0]]), np.arange(1, 600_000 if dispersion < 0.1 else 3000)
    rate, scale = y ** (2 - power) / (dispersion * (2 - power)), dispersion * (power - 1) * y ** (power - 1)
    terms = stats.poisson.pmf(counts, rate) * stats.gamma.pdf(y, counts * (2 - power) / (power - 1), scale=scale)
    found = riata.Tweedie(power).saturated_log_density(y[:, 0], None, dispersion)
    assert_allclose(np.exp(found), terms.sum(axis=1), rtol=1e-7, atol=1e-300)


def test_the_negative_binomial_shape_maximises_the_likelihood():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 2))
    y = rng.poisson(np.exp(1 + X[:, 0]) * rng.gamma(0.7, 1 / 0.7, 300))
    glm = riata.fit_glm(X, y, family="negative_binomial")
    assert glm.log_likelihood == pytest.approx(
        stats.nbinom.logpmf(y, glm.shape, glm.shape / (glm.shape + glm.fitted())).sum()
    )
    for factor in 0.999, 1.001:
        fixed = riata.fit_glm(X, y, family=riata.NegativeBinomial(glm.shape * factor))
        assert fixed.log_likelihood < glm.log_likelihood
        assert fixed.aic == pytest.approx(glm.aic - 2, abs=1e-3)


def test_counts_without_extra_variance_give_the_poisson_fit():
    X, y = np.arange(40.0)[:, None], 3 + np.arange(40) % 3
    glm, poisson = (riata.fit_glm(X, y, family=family) for family in ("negative_binomial", "poisson"))
    assert (glm.converged, glm.shape) == (True, np.inf)
    assert_allclose([glm.estimates, glm.std_errors], [poisson.estimates, poisson.std_errors])
    assert "no more than Poisson" in glm.summary()
    assert glm.lr_test(poisson).p_value == pytest.approx(1, abs=1e-6)
