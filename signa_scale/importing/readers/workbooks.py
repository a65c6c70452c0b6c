"""Excel and OpenDocument workbooks. A sheet is read as the CSV file that says the same."""

import csv
from pathlib import Path
from typing import Any

from signa_scale.errors import SignaError, suggestion
from signa_scale.importing.folders import role_of
from signa_scale.importing.options import flag, question


def read_sheets(path: Path) -> dict[str, Any]:
    """The visible sheets that hold anything, by name."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with CalamineWorkbook.from_path(path) as book:
            shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in shown}
    except CalamineError as error:
        raise SignaError(f"{path} is damaged, or is not a workbook: {error}") from error
    if not any(sheet.height for sheet in sheets.values()):
        raise SignaError(f"{path} is empty.")
    return {name: sheet for name, sheet in sheets.items() if sheet.height}


def sheet_as_csv(path: Path, out: Path, role: str, wanted: str | None) -> str:
    """Write the only sheet, the one named for `role`, or the `wanted` one. Returns its title."""
    sheets = read_sheets(path)
    candidates = [name for name in sheets if role_of(name) == role] or list(sheets)
    if wanted in sheets and (wanted in candidates or role_of(wanted) is None):
        candidates = [wanted]
    elif wanted is not None and wanted not in sheets and len(candidates) > 1:
        raise SignaError(f"{path} has no sheet {wanted}. {suggestion(wanted, sheets)}")
    if len(candidates) > 1:
        readings = {flag("sheet", name): "" for name in candidates[:5]}
        raise question(f"Which sheet of {path} holds the {role}?", readings)
    rows = sheets[candidates[0]].to_python(skip_empty_area=False)
    # Empty rows are kept, so that a line has its row's number; empty columns on the left are not.
    first_column = sheets[candidates[0]].start[1]
    with out.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(map(_as_text, row[first_column:]) for row in rows)
    return f"{path} (sheet {candidates[0]})"


def _as_text(cell: Any) -> str:
    """A workbook keeps every number as a float."""
    is_whole = isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15
    return str(int(cell) if is_whole else cell)
