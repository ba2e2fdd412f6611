"""What every picture shares: the axes, the colours, and words that stay words."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours for colour-blind readers. Shape or dash always says the same as colour does.
BLUE, ORANGE, GREEN, PURPLE, GREY = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#808080"
COLOURS, DASHES, MARKERS = (BLUE, ORANGE, GREEN, PURPLE), ("-", "--", ":", "-."), "os^Dv"


def axes(ax: "Axes | None") -> "Axes":
    """The given axes, or those of a new figure."""
    if ax is not None:
        return ax
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError('Plots need matplotlib. Install the plot extra: pip install ".[plot]" in a clone.') from error
    return plt.subplots(figsize=(6.0, 5.2), layout="constrained")[1]


def ink(ax: "Axes") -> Any:
    """The colour of the style's text, which shows on its background."""
    return ax.xaxis.label.get_color()


def caption(ax: "Axes", x: str, y: str, *title: str) -> "Axes":
    """Label the axes, give them a title of the lines that are not empty, and put the legend underneath."""
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)
    ax.set_title("\n".join(filter(None, title)), parse_math=False, fontsize="medium")
    if entries := len(ax.get_legend_handles_labels()[1]):
        legend = ax.legend(
            loc="upper center",
            bbox_to_anchor=(0.5, 0.0),
            borderaxespad=4.4,
            ncols=2 if entries <= 4 else 3,
            columnspacing=1.0,
            handletextpad=0.5,
            frameon=False,
            fontsize="small",
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
    return ax
