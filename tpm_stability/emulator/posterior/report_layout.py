"""Placement of text and plots on A4 pages, from top to bottom. Lengths are in inches."""

import textwrap
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from tpm_stability.common.plot_style import create_figure

_PAGE_WIDTH, _PAGE_HEIGHT, _MARGIN = 8.27, 11.69, 0.65
TEXT_WIDTH = _PAGE_WIDTH - 2 * _MARGIN
_LINE_HEIGHT, _LINE_LENGTH = 0.16, 106
_VALUE_OFFSET, _VALUE_LINE_LENGTH = 2.9, 64


def shorten_text(text: str, max_length: int) -> str:
    """Return `text` on one line, with an ellipsis in the middle if it exceeds `max_length`."""
    text, half = " ".join(text.split()), (max_length - 1) // 2
    return text if len(text) <= max_length else f"{text[:half]}…{text[-half:]}"


class Document:
    """A sequence of pages. Use it inside `use_plot_style`. No text is parsed as mathtext.

    Attributes
    ----------
    pages : list of matplotlib.figure.Figure
        The pages so far.
    """

    def __init__(self) -> None:
        self.pages: list[Figure] = []
        self._top = 0.0

    def require_height(self, height: float) -> None:
        """Start a new page, unless the current one has `height` left."""
        if self._top - height < _MARGIN:
            self.pages.append(create_figure(_PAGE_WIDTH, _PAGE_HEIGHT))
            self._top = _PAGE_HEIGHT - _MARGIN

    def add_space(self, height: float) -> None:
        """Advance the position by `height`."""
        self._top -= height

    def add_heading(self, text: str, content_height: float = 0.4, size: float = 11) -> None:
        """Add a heading of `size` points, on the same page as the next `content_height`."""
        self.require_height(0.4 + content_height)
        self.add_space(0.1)
        self.draw_text(text, size=size, weight="bold")
        self.add_space(size / 46)

    def add_banner(self, text: str, color: str) -> None:
        """Add one line of large white `text` on a background of `color`."""
        self.require_height(0.5)
        page = self.pages[-1]
        corner = _MARGIN, self._top - 0.4
        page.add_artist(
            Rectangle(corner, TEXT_WIDTH, 0.4, color=color, transform=page.dpi_scale_trans)
        )
        self.draw_text(text, 0.12, 0.26, size=13, weight="bold", color="white")
        self.add_space(0.5)

    def add_paragraph(self, text: str, label: str = "", color: str = "black") -> None:
        """Add wrapped `text`. With a `label`, which has the given `color`, it is indented."""
        self.require_height(_LINE_HEIGHT)
        if label:
            self.draw_text(label, weight="bold", color=color)
        self._add_lines(text, 0.75 if label else 0, _LINE_LENGTH - (12 if label else 0))
        self.add_space(0.05)

    def add_table(self, rows: Sequence[tuple[str, str]]) -> None:
        """Add `rows` of a name and a value."""
        for name, value in rows:
            self.require_height(_LINE_HEIGHT)
            self.draw_text(name, color="0.3")
            self._add_lines(value, _VALUE_OFFSET, _VALUE_LINE_LENGTH)

    def create_axes(self, left: float, top: float, width: float, height: float) -> Axes:
        """Create axes at offsets `left` and `top` from the position, which does not advance."""
        axes = self.pages[-1].add_axes(
            (
                (_MARGIN + left) / _PAGE_WIDTH,
                (self._top - top - height) / _PAGE_HEIGHT,
                width / _PAGE_WIDTH,
                height / _PAGE_HEIGHT,
            )
        )
        axes.tick_params(labelsize=7.5)
        return axes

    def draw_text(self, text: str, left: float = 0, top: float = 0.12, **style: Any) -> None:
        """Draw one line with its baseline at offsets `left` and `top` from the position."""
        x, y = (_MARGIN + left) / _PAGE_WIDTH, (self._top - top) / _PAGE_HEIGHT
        style.setdefault("size", 8.5)
        self.pages[-1].text(x, y, text, parse_math=False, **style)

    def add_footers(self, text: str) -> None:
        """Write `text` and the page number at the bottom of every page."""
        for number, page in enumerate(self.pages, 1):
            footer = f"{text}  |  page {number} of {len(self.pages)}"
            page.text(0.5, 0.03, footer, size=7.5, color="0.4", ha="center", parse_math=False)

    def _add_lines(self, text: str, left: float, line_length: int) -> None:
        for line in textwrap.wrap(text, line_length) or [""]:
            self.require_height(_LINE_HEIGHT)
            self.draw_text(line, left)
            self.add_space(_LINE_HEIGHT)
