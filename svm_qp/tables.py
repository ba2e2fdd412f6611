"""A table of text, headed by its first line and followed by some sentences."""

from collections.abc import Sequence
from html import escape


def as_text(cells: list[list[str]], sentences: Sequence[str]) -> str:
    """With the columns aligned."""
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in cells]
    return "\n".join([*lines, "", *sentences])


def as_html(cells: list[list[str]], sentences: Sequence[str]) -> str:
    """With all text escaped."""
    head, *body = cells
    lines = [f"<tr>{''.join(f'<td>{escape(cell)}</td>' for cell in line)}</tr>" for line in body]
    words = "".join(f"<p>{escape(text)}</p>" for text in sentences)
    header = "".join(f"<th>{escape(cell, quote=False)}</th>" for cell in head)
    return f"<table><thead><tr>{header}</tr></thead><tbody>{''.join(lines)}</tbody></table>{words}"
