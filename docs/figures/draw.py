"""Draws the figures of the README and of which-penalty.md, beside this file."""

from pathlib import Path

import numpy as np
from matplotlib import pyplot
from PIL import Image

import riata
from riata import theory

HERE = Path(__file__).parent


def panels(count, width, height, **options):
    return pyplot.subplots(1, count, figsize=(width, height), layout="constrained", **options)[1]


def save(name):
    file = HERE / f"{name}.png"
    pyplot.savefig(file, dpi=110)
    pyplot.close()
    Image.open(file).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(file, optimize=True)


table = np.loadtxt(HERE.parent.parent / "examples/diabetes.csv", delimiter=",", skiprows=1)
X, y = table[:, :-1], table[:, -1]
names = ["age", "sex", "bmi", "map", "tc", "ldl", "hdl", "tch", "ltg", "glu"]

cv = riata.fit_cv(X, y, feature_names=names)
left, right = panels(2, 9.5, 3.2)
cv.plot(left).set(ylabel="held-out mean squared error", title="cv.plot()")
cv.path.plot(right).set(ylabel="standardised coefficient", title="cv.path.plot()")
save("cross-validation")

for axes, (l1_ratio, lam) in zip(panels(3, 11.5, 3.6), [(1, 20), (0.9, 7), (0, 1)], strict=True):
    theory.plot_constraint(X, y, columns=("bmi", "age"), lam=lam, l1_ratio=l1_ratio, feature_names=names, axes=axes)
    axes.get_legend().set_visible(l1_ratio == 0)
save("constraint")

theory.plot_shrinkage(X, [0.01, 0.1, 1], axes=panels(1, 6, 3.2))
save("shrinkage")

random = np.random.default_rng(0)
factors = random.standard_normal((150, 2))
grouped = np.hstack(
    [factors[:, [0, 0, 0, 1, 1]] + 0.05 * random.standard_normal((150, 5)), random.standard_normal((150, 7))]
)
response = factors @ [3, -2] + random.standard_normal(150)
labels = ["a1", "a2", "a3", "b1", "b2", *(f"noise{j}" for j in range(7))]
theory.plot_paths(
    grouped,
    response,
    feature_names=labels,
    labelled=5,
    lambdas=np.geomspace(20, 0.03, 100),
    axes=panels(3, 10, 3.6, sharey=True),
)
save("paths")

columns = np.random.default_rng(0).standard_normal((60, 40))
truths = {"3 large effects": np.repeat([2.0, 0], [3, 37]), "40 small effects": np.full(40, 0.3)}
rows = pyplot.subplots(2, 2, figsize=(8.5, 6), layout="constrained", sharey=True)[1]
for row, (truth, coef) in zip(rows, truths.items(), strict=True):
    for axes, l1_ratio in zip(row, (1, 0), strict=True):
        theory.bias_variance(columns, coef, 2, l1_ratio=l1_ratio).plot(axes)
        axes.set(
            title=f"{axes.get_title()}, {truth}", ylabel="" if axes is row[1] else "prediction error", ylim=(0, 4.5)
        )
save("bias-variance")
