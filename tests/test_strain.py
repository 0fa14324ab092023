"""A quick share of `strain.py`, and proof that its checks and its watchdog can fail."""

from dataclasses import replace

import pytest
import strain
from watchdog import CRASHED, FAILURES, HUNG, WRONG, watched

import riata


@pytest.mark.parametrize("seed", range(200, 280))
def test_seeded_problems(seed):
    verdict, remark = strain.outcome_of(seed)
    assert verdict not in FAILURES, remark


def nudged(model):
    return replace(model, coef=model.coef * 1.01)


def with_other_errors(cv):
    return replace(cv, curve=replace(cv.curve, mean=cv.mean * 1.05, fold_errors=cv.curve.fold_errors * 1.05))


@pytest.mark.parametrize(
    ("seed", "kind", "verb", "spoil"),
    [
        (1, "elastic net", "fit", nudged),
        (7, "any pair", "fit", nudged),
        (0, "tied", "fit", nudged),
        (331, "wide", "fit", nudged),
        (533, "tall", "fit", nudged),
        (154, "large sparse", "fit", nudged),
        (8, "elastic net", "fit_cv", with_other_errors),
        (26, "any pair", "fit_cv", with_other_errors),
    ],
)
def test_a_spoilt_answer_is_noticed(seed, kind, verb, spoil, monkeypatch):
    assert (strain.draw(seed).kind, strain.outcome_of(seed)[0]) == (kind, strain.PASSED)
    honest = getattr(riata, verb)
    monkeypatch.setattr(riata, verb, lambda *given, **options: spoil(honest(*given, **options)))
    assert strain.outcome_of(seed)[0] == WRONG


def test_the_watchdog_outlives_a_hang_and_a_crash():
    # Each "seed" is a program, and these need no imports in the other process.
    crash, hang = "__import__('os')._exit(3)", "__import__('threading').Event().wait()"
    found = [outcome[1:] for outcome in watched(eval, [crash, "'fine', ''"], patience=600)]
    assert found == [(CRASHED, "the process ended with status 3"), ("fine", "")]
    assert [verdict for _, verdict, _ in watched(eval, [hang], patience=0.5)] == [HUNG]
