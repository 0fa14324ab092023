"""Model files: round trips, earlier versions, and files that are damaged or edited."""

import errno
import json
import os
import pickle
import zipfile
from functools import cache
from unittest import mock

import joblib
import mutations
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal
from saved_examples import FOLDER, MAKERS, TABLE, figures
from scipy import sparse
from watchdog import FAILURES

import riata
from riata import mapped
from riata.saving import archive

made = cache(lambda name: MAKERS[name]())


@pytest.fixture
def file(tmp_path):
    return tmp_path / "model.riata"


@pytest.mark.parametrize("name", MAKERS)
def test_everything_survives(name, file):
    result = made(name)
    joblib.dump(result, file)
    copies = [joblib.load(file), pickle.loads(pickle.dumps(result))]
    result.save(file)
    content, loaded = file.read_bytes(), riata.load(file)
    for copy in *copies, loaded, pickle.loads(pickle.dumps(loaded)):
        assert (type(copy), copy.summary()) == (type(result), result.summary())
        for key, values in figures(result).items():
            assert_allclose(figures(copy)[key], values, rtol=1e-12)
    loaded.save(file)
    assert file.read_bytes() == content
    if type(result) is riata.GLM:
        assert_allclose(loaded.with_data(TABLE).residuals(), result.residuals())
    elif isinstance(result, riata.GLM):
        assert_allclose(loaded.with_data(TABLE).drop_terms()["aic"], result.drop_terms()["aic"])


@pytest.mark.parametrize("version", range(1, archive.VERSION + 1))
def test_files_of_every_version_open_whole(version):
    for name, expected in json.loads((FOLDER / f"{version}/figures.json").read_text()).items():
        found = figures(riata.load(FOLDER / f"{version}/{name}.riata"))
        for key, values in expected.items():
            assert_allclose(found[key], values, rtol=1e-9, err_msg=f"{name}: {key}")


@pytest.mark.parametrize(
    "labels", [[False, True], [3, 7], [0.5, 1.5], ["いいえ", "はい"], np.array(["a", "b"], object)]
)
def test_class_labels_keep_their_type(labels, file):
    X, y = TABLE[["x"]].to_numpy(), np.take(labels, TABLE.state == "ill")
    (model := riata.fit(X, y, family="binomial", lam=0.01)).save(file)
    assert_equal(riata.load(file).predict(X, kind="class"), model.predict(X, kind="class"), strict=True)


@pytest.mark.parametrize("verb", [riata.fit_cv, riata.fit_glm])
def test_a_file_does_not_grow_with_the_rows_or_hold_any(verb, file):
    sizes = []
    for copies in 1, 300:
        table = pd.concat([TABLE] * copies, ignore_index=True).assign(x=lambda table: table.x + np.sin(table.index) / 9)
        verb(
            table[["x", "g"]],
            table["count"].tolist(),
            weights=table.years.tolist(),
            **({"lambdas": [1, 0.1]} if verb is riata.fit_cv else {}),
        ).save(file)
        with zipfile.ZipFile(file) as opened:
            content = b"".join(map(opened.read, opened.namelist()))
        assert not any(
            value.tobytes() in content or str(value).encode() in content for value in table.x.to_numpy()[1:120]
        )
        sizes.append(len(content))
    assert sizes[1] < sizes[0] + 100


def test_a_sparse_model_of_a_million_columns_is_small(file):
    X = sparse.random_array((100, 1_000_000), density=2e-5, random_state=0)
    riata.fit(X, np.sin(np.arange(100)), lam=0.05).save(file)
    assert file.stat().st_size < 5000


def test_a_failed_save_leaves_the_old_file(file, monkeypatch):
    file.write_text("precious")
    monkeypatch.setattr(zipfile.ZipFile, "writestr", lambda *arguments: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        made("model").save(file)
    assert [path.read_text() for path in file.parent.iterdir()] == ["precious"]


def edited(name, file, change):
    made(name).save(file)
    with zipfile.ZipFile(file) as opened:
        parts = {part: opened.read(part) for part in opened.namelist()}
    change(record := json.loads(parts["model.json"]))
    with zipfile.ZipFile(file, "w") as opened:
        for part, content in (parts | {"model.json": json.dumps(record)}).items():
            opened.writestr(part, content)
    return file


@pytest.mark.parametrize(
    "expression", ["open({marker!r}, 'w')", "np.save({marker!r}, x)", "I(x.tofile({marker!r}))", "I((lambda: x)())"]
)
def test_an_expression_in_a_file_is_never_run(expression, file):
    text = expression.format(marker=str(file.parent / "marker"))
    edited("glm", file, lambda record: record["schema"]["layout"]["factors"][0].update(text=text))
    with pytest.raises(riata.InputError, match="damaged"):
        riata.load(file)
    assert list(file.parent.iterdir()) == [file]


def test_newer_oversized_and_foreign_files_are_refused(file, monkeypatch):
    with pytest.raises(riata.InputError, match="version 99, from a newer riata"):
        riata.load(edited("model", file, lambda record: record.update(version=99)))
    for content in b"", pickle.dumps(made("model")), b"x,y\n1,2\n":
        file.write_bytes(content)
        with pytest.raises(riata.InputError, match="not a riata model file"):
            riata.load(file)
    monkeypatch.setattr(archive, "_MOST_BYTES", 100_000)
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as opened:
        opened.writestr("model.json", " " * 200_000)
    with pytest.raises(riata.InputError, match="too large when unpacked"):
        riata.load(file)


def test_a_mutated_file_works_or_is_refused():
    outcomes = [(seed, *mutations.outcome_of(seed)) for seed in range(60 * len(MAKERS))]
    assert [outcome for outcome in outcomes if outcome[1] in FAILURES] == []
    assert 0.1 < np.mean([verdict == mutations.WORKS for _, verdict, _ in outcomes]) < 0.5


def test_mutations_find_a_reader_that_checks_nothing(monkeypatch):
    monkeypatch.setattr(archive.Record, "require", lambda *arguments: None)
    assert any(mutations.outcome_of(seed)[0] in FAILURES for seed in range(60 * len(MAKERS)))


@pytest.mark.parametrize("name", ["東" * 83 + ".riata", "~nobody-by-this-name.riata"])
def test_awkward_file_names(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if name.startswith("~") and os.name == "nt":
        pytest.skip("there it stands for a user's folder, whether or not that exists")
    made("model").save(name)
    assert riata.load(name).summary() == made("model").summary()


def test_a_temporary_map_works_where_space_cannot_be_reserved_but_not_on_a_full_disk(monkeypatch):
    failures = [OSError(errno.EOPNOTSUPP, "unsupported"), OSError(errno.ENOSPC, "full")]
    monkeypatch.setattr(os, "posix_fallocate", mock.Mock(side_effect=failures), raising=False)
    assert mapped.zeros_on_disk((3, 4), float).shape == (3, 4)
    with pytest.raises(OSError, match="full"):
        mapped.zeros_on_disk((3, 4), float)


def test_a_list_of_distinct_labels_stays_out_of_the_call():
    people, table = [f"patient {i}" for i in range(30)], TABLE[["x", "z", "years", "count"]][:30]
    for result in riata.fit_cv(table, "count", fold_groups=people).best, riata.fit_glm(table, "count", clusters=people):
        assert "patient" not in result.schema.call
    assert "['x', 'z', 'count']" in riata.fit(table, ["x", "z", "count"], lam=1).schema.call
