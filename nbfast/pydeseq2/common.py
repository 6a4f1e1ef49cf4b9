"""What the data set and its tests share: refusals, and the finish of a plot."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from nbfast.core.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def not_offered(what: str, instead: str) -> InputError:
    return InputError(f"nbfast.pydeseq2 does not offer {what}. {instead}")


def finish_plot(ax: Axes, log: bool, save_path: str | None, style: Mapping[str, Any]) -> None:
    """`style` is as for matplotlib's scatter, whose `s` is an area."""
    from matplotlib import pyplot

    style = dict(style)
    if "s" in style:
        style["markersize"] = style.pop("s") ** 0.5
    for line in ax.lines:
        if line.get_linestyle() == "None":
            line.set(**style)
    if not log:
        ax.set(xscale="linear", yscale="linear")
    if save_path is not None:
        pyplot.savefig(save_path, bbox_inches="tight")
    pyplot.show()
