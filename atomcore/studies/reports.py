"""Write a study's findings as a page, Markdown, CSV and JSON. Names and samples stay text in each."""

import base64
import csv
import io
import re
from dataclasses import fields
from pathlib import Path

import jinja2

from atomcore.display import safe
from atomcore.files import write_atomically, write_json
from atomcore.studies import tables
from atomcore.studies.findings import Comparison, Row, Runs
from atomcore.studies.plots import figures
from atomcore.studies.spec import Study


def write_reports(folder: Path, study: Study, comparison: Comparison, runs: Runs) -> None:
    shown = {
        "Verdicts": tables.verdict_table(comparison),
        "Arms": tables.arm_table(comparison),
        "Budgets": tables.budget_table(comparison),
    }
    write_json(folder / "report.json", comparison)
    write_atomically(folder / "report.csv", _csv(comparison.rows).encode("utf-8-sig"))
    sections = [f"## {title}\n\n{_markdown(table)}" for title, table in shown.items()]
    write_atomically(folder / "report.md", "\n".join([f"# {_escaped(study.name)}\n", *sections]).encode())
    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True, finalize=_as_text)
    images = {key: [base64.b64encode(svg).decode() for svg in svgs] for key, svgs in figures(comparison, runs).items()}
    page = pages.get_template("report.html").render(study=study, arms=comparison.arms, tables=shown, images=images)
    write_atomically(folder / "report.html", page.encode())


def _as_text(value: object) -> object:
    return value if hasattr(value, "__html__") else safe(value)


def _markdown(table: tables.Table) -> str:
    lines = [table.header, ["---"] * len(table.header), *([_escaped(cell) for cell in row] for row in table.rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&~$]|\b_|_\b", r"\\\g<0>", safe(text).replace("\n", " "))


def _csv(rows: list[Row]) -> str:
    file, columns = io.StringIO(), [field.name for field in fields(Row) if field.name != "differences"]
    csv.writer(file).writerows([columns, *([_cell(getattr(row, name)) for name in columns] for row in rows)])
    return file.getvalue()


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    if not isinstance(value, str):
        return value
    return f"'{safe(value)}" if re.match(r"\s*[=+\-@]", value) else safe(value)
