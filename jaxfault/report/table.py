"""A table of text, written out for a terminal, Markdown or LaTeX."""

import re
import textwrap
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec
import pandas as pd

from jaxfault.errors import unknown_name
from jaxfault.files import unless_in_use, write_text
from jaxfault.results.files import csv_text, write_csv

FORMATS = ("table", "markdown", "latex", "csv", "json")
LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*`"}  # which would be read as options, or join into ligatures
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "±": r"$\pm$",
        "−": "$-$",
        "Δ": r"$\Delta$",
        "→": r"$\rightarrow$",
    }
)


class Best(str):
    """A cell that stands out."""


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    title: str
    header: Sequence[str]  # a line break says where a narrow page may break one
    rows: Sequence[Sequence[str]]
    numbers: pd.DataFrame  # unrounded, for CSV
    notes: Sequence[str] = field(default_factory=list)

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it holds numbers, and so is set to the right."""
        return [
            place > 0 and not any(re.search(r"[^\W\de]", row[place]) for row in self.rows)
            for place in range(len(self.header))
        ]

    def text(self) -> str:
        depth = max(name.count("\n") for name in self.header)
        heads = zip(
            *(("\n" * (depth - name.count("\n")) + name).split("\n") for name in self.header), strict=True
        )
        lines = ["  ".join(row).rstrip() for row in self._padded([*heads, *self.rows])]
        notes = [textwrap.fill(_one_line(note), 110, subsequent_indent="  ") for note in self.notes]
        return "\n".join([_one_line(self.title), "", *lines, "", *notes]).rstrip()

    def markdown(self) -> str:
        def escaped(cell: str) -> str:
            plain = re.sub(r"([\\`*_\[\]<>|$&~#])", r"\\\1", _one_line(cell))
            return f"**{plain}**" if isinstance(cell, Best) else plain

        head, *body = self._padded([list(map(escaped, row)) for row in (self.header, *self.rows)])
        rule = [
            "-" * max(len(cell) - 1, 2) + "-:"[right] for cell, right in zip(head, self.numeric, strict=True)
        ]
        lines = "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *body))
        return "\n\n".join([escaped(self.title), lines, *map(escaped, self.notes)])

    def latex(self) -> str:
        def escaped(cell: str) -> str:
            plain = _one_line(cell).translate(LATEX).replace("--", "-{}-{}")
            return rf"\textbf{{{plain}}}" if isinstance(cell, Best) else plain

        sides = ["lr"[right] for right in self.numeric]
        head = [
            rf"\shortstack[{side}]{{"
            + r"\\".join(rf"\strut {escaped(line)}" for line in name.split("\n"))
            + "}"
            for name, side in zip(self.header, sides, strict=True)
        ]
        return "\n".join(
            [
                r"% Needs \usepackage{booktabs}",
                r"\begin{table}",
                r"\centering\small",
                rf"\caption{{{escaped(self.title)}}}",
                r"\medskip",
                r"\sbox0{\begin{tabular}" + f"{{{''.join(sides)}}}",
                r"\toprule",
                " & ".join(head) + r" \\",
                r"\midrule",
                *(" & ".join(map(escaped, row)) + r" \\" for row in self.rows),
                r"\bottomrule",
                r"\end{tabular}}",
                r"% With \usepackage{graphicx} too, a table that is too wide shrinks to the page.",
                r"\ifdefined\resizebox\resizebox{\ifdim\wd0>\linewidth\linewidth\else\width\fi}{!}{\usebox0}\else\usebox0\fi",
                *(rf"\par\smallskip{{\footnotesize\raggedright {escaped(note)}\par}}" for note in self.notes),
                r"\end{table}",
            ]
        )

    def _padded(self, rows: Sequence[Sequence[str]]) -> list[list[str]]:
        cells = [[_one_line(cell) for cell in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        layout = list(zip(widths, self.numeric, strict=True))
        return [
            [
                cell.rjust(width) if right else cell.ljust(width)
                for cell, (width, right) in zip(row, layout, strict=True)
            ]
            for row in cells
        ]


def rendered(format: str, tables: Sequence[Table], records: pd.DataFrame, notes: list[str]) -> str:
    """The tables as text, or the last one's numbers as CSV, or the `records` as JSON."""
    if format not in FORMATS:
        raise unknown_name("format", format, FORMATS)
    if format == "json":
        listed = records.assign(notes=[notes] * len(records)).to_dict("records")
        return msgspec.json.format(msgspec.json.encode(listed), indent=1).decode()
    if format == "csv":
        return csv_text(tables[-1].numbers).rstrip()
    return "\n\n".join(getattr(table, format.replace("table", "text"))() for table in tables)


def save_tables(folder: Path, tables: Sequence[Table], stamp: str = "") -> None:
    """Write each as LaTeX, Markdown and CSV. `stamp` is a last note."""
    folder.mkdir(parents=True, exist_ok=True)
    for table in tables:
        stamped = replace(table, notes=[*table.notes, *[f"{stamp}."] * bool(stamp)])
        for suffix, text in (("tex", stamped.latex()), ("md", stamped.markdown())):
            with unless_in_use():
                write_text(folder / f"{table.name}.{suffix}", text + "\n")
        write_csv(folder / f"{table.name}.csv", table.numbers)


def _one_line(text: str) -> str:
    """Without line breaks, or the control codes that a terminal would obey."""
    return "".join(
        " " if unicodedata.category(sign) in ("Cc", "Zl", "Zp") else sign for sign in text.replace("-\n", "-")
    )
