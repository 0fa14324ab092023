"""scikit-learn's linear models, with its parameter names and meanings, on riata's solver."""

try:
    import sklearn  # noqa: F401
except ImportError as error:
    raise ImportError('riata.sklearn needs scikit-learn: pip install "riata[sklearn]"') from error

from riata.sklearn.elastic_net import ElasticNet, ElasticNetCV, Lasso, LassoCV
from riata.sklearn.glm import GLMRegressor
from riata.sklearn.logistic import LogisticRegression, LogisticRegressionCV
from riata.sklearn.ridge import Ridge, RidgeCV

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "GLMRegressor",
    "Lasso",
    "LassoCV",
    "LogisticRegression",
    "LogisticRegressionCV",
    "Ridge",
    "RidgeCV",
]
