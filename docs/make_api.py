"""Write api.md from the docstrings of the public names."""

import inspect
import re
from pathlib import Path

import nbfast

SECTIONS = {
    "Bulk": ["deseq", "DeseqFit", "Results", "Summary", "Check", "size_factors", "vst", "rlog"],
    "Single cells": [
        "cell_qc",
        "regularized_nb",
        "sctransform",
        "CellModel",
        "CellComponents",
        "cell_cycle",
        "pseudobulk_deseq",
        "PseudobulkFits",
        "pseudobulk",
        "pp",
    ],
    "Random effects": ["mixed", "MixedFit"],
    "Files": ["read_counts", "CountTable", "read_samples", "read_metrics", "load", "datasets"],
    "Plots": ["plot"],
    "Parts of results": ["Components", "Trend", "DispersionPrior", "Design", "Pseudobulk", "Loess"],
    "Building blocks": ["glm", "GlmFit", "theta_ml", "loess", "InputError"],
}


def as_markdown(docstring):
    """Turn NumPy-style sections into bold headings, lists and code blocks."""
    text, *sections = re.split(r"\n\n(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(docstring))
    for heading, body in zip(sections[::2], sections[1::2], strict=True):
        if heading == "Examples":
            body = "```pycon\n" + body + "\n```"
        elif heading != "Notes":
            items = [item.split("\n") for item in re.split(r"\n(?=\S)", body)]
            lines = (f"- `{name}`: {' '.join(map(str.strip, rest))}" for name, *rest in items)
            body = "\n".join(line.removesuffix(": ") for line in lines)
        text += f"\n\n**{heading}**\n\n{body}"
    return text


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return inspect.Signature([p.replace(annotation=p.empty) for p in parameters if p.name != "self"])


def describe(name, item, depth=3):
    call = signature(item) if inspect.isfunction(item) else ""
    yield f"{'#' * depth} `{name}{call}`\n\n{as_markdown(item.__doc__)}"
    if inspect.ismodule(item):
        for member in item.__all__:
            yield from describe(f"{name}.{member}", getattr(item, member), depth + 1)
    elif inspect.isclass(item):
        for member, value in vars(item).items():
            if not member.startswith("_") and (inspect.isfunction(value) or isinstance(value, property)):
                yield from describe(f"{name}.{member}", value, depth + 1)


def page():
    parts = ["# API\n\nMade from the docstrings by `python docs/make_api.py`."]
    for title, items in SECTIONS.items():
        parts.append(f"## {title}")
        for name in items:
            parts += describe(name, getattr(nbfast, name))
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), encoding="utf-8")
