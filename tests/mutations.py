"""Seeded damage to model files of every kind. Each must load and work, or raise `InputError`.

    python tests/mutations.py 0 20000

prints a line for each of those seeds that fails, and a tally.
"""

import io
import json
import math
import tempfile
import warnings
import zipfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
from saved_examples import FOLDER, MAKERS, TABLE, figures
from watchdog import CRASHED, WRONG, described, main

import riata
from riata.saving.archive import VERSION

WORKS, REFUSED = "loaded and worked", "clearly refused"
RECORD = "model.json"
NUMBERS = [0, 1, -1, 2, 3, 10**6, 10**30, 10**400, 0.0, 0.5, -1.5, 1e-320, 1e308]
VALUES = [*NUMBERS, *({"float": name} for name in ("nan", "inf", "-inf")), None, True, False, "", "x", [], [[]], {}]


def members_of(content):
    with zipfile.ZipFile(io.BytesIO(content)) as opened:
        return {name: opened.read(name) for name in opened.namelist()}


def zipped(members):
    """With valid checksums."""
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as opened:
        for name, content in members.items():
            opened.writestr(name, content)
    return stream.getvalue()


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def flipped(content, rng):
    content = bytearray(content)
    for place in rng.integers(len(content) or 1, size=pick(rng, [1, 1, 5]) * bool(content)):
        content[place] ^= 1 << rng.integers(8)
    return bytes(content)


def cut(content, rng):
    start, end = np.sort(rng.integers(len(content) + 1, size=2))
    return pick(rng, [content[:start], content[end:], content[:start] + content[end:]])


def change_members(members, rng):
    name, other = (str(name) for name in rng.choice(list(members), 2, replace=False))
    change = pick(rng, ["drop", "swap", "flip", "flip", "cut"])
    if change == "drop":
        del members[name]
    elif change == "swap":
        members[name], members[other] = members[other], members[name]
    else:
        members[name] = (flipped if change == "flip" else cut)(members[name], rng)
    return f"{change} {name}"


def is_array(value):
    return isinstance(value, dict) and "dtype" in value


def places_in(node, path=""):
    """Each value's description, holder and key."""
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        yield f"{path}.{key}", node, key
        if isinstance(value, dict | list) and not is_array(value):
            yield from places_in(value, f"{path}.{key}")


def change_field(record, members, rng):
    places = list(places_in(record))
    (path, holder, key), (_, source, other) = pick(rng, places), pick(rng, places)
    change = pick(rng, ["remove", "retype", "retype", "renumber", "borrow", "repeat"])
    if change == "remove":
        del holder[key]
        return f"remove {path}"
    if change == "repeat" and isinstance(holder[key], list | str):
        holder[key] = holder[key] * 2
    elif change == "renumber" and isinstance(holder[key], int | float):
        holder[key] = type(holder[key])(pick(rng, [-holder[key], holder[key] + 1, holder[key] - 1, 0]))
    else:
        holder[key] = json.loads(json.dumps(source[other])) if change == "borrow" else pick(rng, VALUES)
    return f"{path} = {holder[key]!r:.40}"


def change_array(record, members, rng):
    """Its description stays true to its bytes."""
    path, holder, key = pick(rng, [place for place in places_in(record) if is_array(place[1][place[2]])])
    entry, name = holder[key], f"arrays/{holder[key]['array']}"
    values = np.frombuffer(members[name], entry["dtype"]).reshape(entry["shape"]).copy()
    change = pick(rng, ["reshape", "resize", "retype", "reverse", "fill", "set", "set"])
    if change == "reshape":
        values = pick(rng, [values.T, values.ravel(), values[None], values[..., None]])
    elif change == "resize":
        axis = rng.integers(values.ndim)
        length = values.shape[axis]
        values = values.take(np.arange(pick(rng, [0, length - 1, 2 * length])) % max(length, 1), axis)
    elif change == "retype":
        values = np.nan_to_num(values).clip(-99, 99).astype(pick(rng, ["<f8", "<i8", "|b1"]))
    elif change == "reverse":
        values = values[::-1]
    elif values.size:
        special = [math.nan, math.inf, -math.inf, 1e308, 1e-320] if values.dtype.kind == "f" else [2**63 - 1, -(2**63)]
        value = pick(rng, [0, 1, -1, *special])
        values.flat[slice(None) if change == "fill" else rng.integers(values.size)] = value
        change += f" {value}"
    members[name], entry["dtype"], entry["shape"] = values.tobytes(), values.dtype.str, values.shape
    return f"{change} {path}"


def mutated(content, rng):
    """The new bytes, what was done, and whether the checksums can reveal it."""
    change = pick(rng, [flipped, cut, change_members, *[change_array] * 3, *[change_field] * 5])
    if change in (flipped, cut):
        return change(content, rng), change.__name__, True
    if change is change_members:
        remark = change(members := members_of(content), rng)
        return zipped(members), remark, False
    record = json.loads((members := members_of(content))[RECORD])
    remark = change(record, members, rng)
    return zipped(members | {RECORD: json.dumps(record)}), remark, False


def use(result, file):
    """An edited file may describe a sound model of other columns, so a call that reads the table may refuse it."""
    model = result[-1] if isinstance(result, riata.Path) else getattr(result, "one_se", result)
    str(result.summary()), repr(result), str(model.summary()), str(model.table()), model.selected
    calls = [lambda: result.predict(TABLE), lambda: model.predict(TABLE, kind="class"), lambda: model.survival(TABLE)]
    if isinstance(result, riata.GLM):
        result.conf_int(), result.p_values, result.aic, result.bic, str(result.history)
        calls.append(lambda: result.predict_interval(TABLE))
    if isinstance(result, riata.Path):
        calls.append(lambda: result.select("bic").predict(TABLE))
    for call in calls:
        with suppress(riata.InputError):
            assert len(call()) == len(TABLE)
    result.save(file)
    riata.load(file)


@cache
def original(name):
    file = FOLDER / f"{VERSION}/{name}.riata"
    return file.read_bytes(), riata.load(file)


def outcome_of(seed):
    """The verdict, and what to say of it."""
    name = list(MAKERS)[seed % len(MAKERS)]
    content, whole = original(name)
    content, remark, is_detectable = mutated(content, np.random.default_rng(seed))
    remark = f"[{name}: {remark}]"
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        (file := Path(folder, "model.riata")).write_bytes(content)
        try:
            try:
                result = riata.load(file)
            except riata.InputError as error:
                return REFUSED, f"{error} {remark}"
            if is_detectable and (result.summary(), str(figures(result))) != (whole.summary(), str(figures(whole))):
                return WRONG, f"it loads with other values {remark}"
            use(result, file)
        except Exception as error:
            return CRASHED, f"{described(error)} {remark}"
    return WORKS, remark


if __name__ == "__main__":
    main(outcome_of, [WORKS, REFUSED], __doc__)
