"""Figures, legends and text, as all the plots share them."""

from collections.abc import Sized
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# The properties of any text that holds a user's label. Matplotlib would parse `$a_$` as a formula.
PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
# More curves or panels than this cannot be told apart.
MAX_ELEMENT_COUNT = 12


def create_figure(size: tuple[float, float] | None = None) -> Figure:
    """Return a new pyplot figure of `size` inches."""
    import matplotlib.pyplot as plt  # Slow to import.

    return plt.figure(figsize=size, layout="constrained")


def resolve_axes(ax: Axes | None) -> Axes:
    """Return `ax`, or the Axes of a new figure if it is None."""
    return create_figure().add_subplot() if ax is None else ax


def add_legend(ax: Axes, **options: Any) -> None:
    """Add a legend whose labels are plain text. `options` go to `Axes.legend`."""
    for text in ax.legend(**options).get_texts():
        text.set(**PLAIN_TEXT)


def validate_element_count(elements: Sized) -> None:
    if len(elements) > MAX_ELEMENT_COUNT:
        raise ValueError(
            f"The variables have {len(elements)} elements, and a plot shows at most "
            f"{MAX_ELEMENT_COUNT}. Choose some with `var_names`, or select them with `.sel`."
        )
