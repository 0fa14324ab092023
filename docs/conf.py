"""Builds the site. The Markdown pages are the manual; index.md arranges them, and reference.rst lists the API."""

import inspect
import re

from sphinx.ext.napoleon import Config, NumpyDocstring
from sphinx.util import logging

import riata
import riata.sklearn
from riata.families import Family

project, release = "riata", riata.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
exclude_patterns = ["site"]
templates_path = ["site/templates"]
default_role = "py:obj"
highlight_language = "text"
smartquotes = False  # it would turn --target into a dash
myst_heading_anchors = 3

html_theme = "furo"
html_title = f"riata {release}"
html_static_path = ["site/static"]
html_css_files = ["riata.css"]
html_copy_source = html_show_copyright = html_domain_indices = False

autodoc_typehints = "none"
toc_object_entries_show_parents = "hide"

MODULES = [riata, riata.theory, riata.sklearn]
PUBLIC = {f"{module.__name__}.{name}": getattr(module, name) for module in MODULES for name in module.__all__}
# Members that have public names only because other parts of riata use them.
INTERNAL = {
    *("baseline", "caption", "cautions", "choices", "coefficient_table", "findings", "schema", "used_coefs"),
    *("followed_by", "label", "least_error", "of", "verdict"),
}
NUMPY_STYLE = Config(
    napoleon_custom_sections=[("Shared options", "params_style")], napoleon_use_param=False, napoleon_use_rtype=False
)


def members(cls):
    """What a user of this class needs, under its headings and with the directives that describe it."""
    sections = {"Attributes": [], "Methods": []}
    owners = [owner for owner in cls.__mro__ if owner.__module__.startswith("riata") and not issubclass(cls, Family)]
    names = {name for owner in owners for name in [*vars(owner), *inspect.get_annotations(owner)]} - INTERNAL
    for name in sorted(name for name in names if not name.startswith(("_", "set_"))):
        if callable(member := getattr(cls, name, None)):
            sections["Methods"].append(("automethod", name))
        elif name.endswith("_") or not is_estimator(cls):  # an estimator's signature has its parameters
            sections["Attributes"].append(("autoproperty" if isinstance(member, property) else "autoattribute", name))
    return sections


def is_estimator(cls):
    return cls.__module__.startswith("riata.sklearn")


autosummary_context = {"members_of": {name: members(cls) for name, cls in PUBLIC.items() if inspect.isclass(cls)}}


def rewrite_docstring(app, kind, name, thing, options, lines):
    if kind == "class" and lines and lines[0].startswith(f"{thing.__name__}("):  # what `dataclass` makes up
        lines.clear()
    lines[:] = [line.replace("|", r"\|") for line in lines]
    if kind == "method" and thing.__doc__ is None and name.startswith("riata.sklearn"):  # scikit-learn's own text
        lines.clear()
    if kind == "function":  # elsewhere, napoleon would take the words before a colon for a type
        lines[:] = [line.replace(" -- ", " — ") for line in NumpyDocstring(lines, NUMPY_STYLE).lines()]


def rewrite_signature(app, kind, name, thing, options, signature, returned):
    """Results show no constructor, and whatever returns one links to it."""
    if kind == "class":
        is_made_by_users = issubclass(thing, Family | riata.Penalty) or is_estimator(thing)
        return re.sub(r", (is_learnt|n_outputs|labels)=(\w+|\(\))", "", signature) if is_made_by_users else "", None
    if kind in ("function", "method") and (result := inspect.get_annotations(thing).get("return")):
        for module in MODULES:
            if result in module.__all__:
                return signature, f"~{module.__name__}.{result}"
    return None


def rewrite_links(app, path, parent, content):
    """The README's links start from the folder above."""
    content[0] = re.sub(r'(\]\(|src=")docs/', r"\1", content[0]).replace("](examples/README.md)", "](example-data.rst)")
    trim_examples(app, parent, content)


def trim_examples(app, name, content):
    """An example ends with a blank line for doctest's sake."""
    content[0] = content[0].replace("\n\n```\n", "\n```\n")


def check_reference(app, env):
    for name in sorted(PUBLIC.keys() - set(env.domains.python_domain.objects)):
        logging.getLogger(__name__).warning("%s is public, but is not in reference.rst", name)


def setup(app):
    app.connect("autodoc-process-docstring", rewrite_docstring)
    app.connect("autodoc-process-signature", rewrite_signature)
    app.connect("include-read", rewrite_links)
    app.connect("source-read", trim_examples)
    app.connect("env-check-consistency", check_reference)
