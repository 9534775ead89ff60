"""Builds the manual with Sphinx. The reference is filled in from each package's public names."""

import importlib
import inspect
import os

import neuralprocesses

os.environ["PLUM_SIMPLE_DOC"] = "1"  # Or `code` lists the signature of each of its methods.

project, release = "neuralprocesses", neuralprocesses.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_title, html_show_copyright = "furo", "neuralprocesses", False
myst_heading_anchors = 3
autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
napoleon_use_ivar = True
add_module_names = False
toc_object_entries_show_parents = "hide"
maximum_signature_line_length = 100

# For each page, the public package and the prefixes of the modules that define its names.
PAGES = {
    "models": ("", "architectures model posterior inputs.task"),
    "coders": ("", "module parameters coders networks"),
    "distributions": ("", "distributions inputs.masked inputs.merge inputs.aggregate"),
    "training": ("", "inference training checkpoint ops"),
    "data": (".data", "data distributions"),
    "plot": (".plot", "plot"),
    "estimator": (".estimator", "estimator"),
}


def fill_in(app, name, source):
    if not name.startswith("api/"):
        return
    suffix, prefixes = PAGES[name.removeprefix("api/")]
    package = importlib.import_module(project + suffix)
    for prefix in prefixes.split():
        for public in sorted(package.__all__, key=lambda name: (name[0].isupper(), name)):
            value = getattr(package, public)
            home = getattr(value, "__module__", "") + "."
            elsewhere = not suffix and public in neuralprocesses.data.__all__
            if home.startswith(f"{project}.{prefix}.") and not elsewhere:
                kind = "class" if inspect.isclass(value) else "function"
                members = "\n   :members:" * (kind == "class")
                directive = f".. auto{kind}:: {package.__name__}.{public}{members}"
                source[0] += f"\n```{{eval-rst}}\n{directive}\n```\n"


def is_foreign(app, what, name, member, skip, options):
    """Leaves out the methods that scikit-learn adds to an estimator."""
    return skip or (name.startswith("set_") and name.endswith("_request"))


def setup(app):
    app.connect("autodoc-skip-member", is_foreign)
    app.connect("source-read", fill_in)
