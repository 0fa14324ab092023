import os
from pathlib import Path

import matplotlib
import pandas as pd
import pytest

matplotlib.use("Agg")


@pytest.fixture
def real_data():
    """The folder of published data sets, which are not shipped."""
    if "RACE_DATA" not in os.environ:
        pytest.skip("RACE_DATA names no folder of real data")
    return Path(os.environ["RACE_DATA"])


@pytest.fixture
def patients():
    return pd.read_csv(Path(__file__).parent.parent / "examples/diabetes.csv")
