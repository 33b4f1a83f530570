"""Reading a user's CSV or Parquet table of designs, from which a campaign starts (`optimizer.start_from`).

The table has one row for each design and one column for each searched parameter. It may come from a spreadsheet, so the
delimiter is detected, rows above the header are skipped, and column names ignore case, spaces and hyphens.
"""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from sciglass_opt.campaign.config.search_space import SearchSpace
from sciglass_opt.core.errors import UserError
from sciglass_opt.core.files import read_text
from sciglass_opt.evaluation import Parameter, ParameterValue
from sciglass_opt.evaluation.design_parsing import parse_design_values

MAX_CSV_SIZE_MB = 100
MAX_DESIGN_COUNT = 10**5
_MAX_HEADER_ROW_NUMBER = 20
_DELIMITERS = ",;\t|"

type Row = Sequence[str]


def read_design_table(path: Path, space: SearchSpace) -> list[dict[str, ParameterValue]]:
    """Return the designs in the table at `path`, each with all parameters of `space`.

    Empty rows and columns that name no parameter are ignored. A fixed or optional parameter needs no column.

    Raises:
        UserError: The file cannot be read, a column is missing or repeated, the table is empty or too long, or a row
            has a value that `space` does not allow. The message names the row.
    """
    try:
        header, numbered_rows = _find_header(_create_row_readers(path), _get_required_columns(space), path)
        parameters_by_index = _match_columns(header, space, path)
        non_empty_rows = ((row_number, row) for row_number, row in numbered_rows if _has_content(row))
        design_rows = list(islice(non_empty_rows, MAX_DESIGN_COUNT + 1))
    except csv.Error as error:
        raise UserError(f"{path} is not a CSV table: {error}") from None
    if not 1 <= len(design_rows) <= MAX_DESIGN_COUNT:
        raise UserError(f"{path} should hold from 1 to {MAX_DESIGN_COUNT:,} designs")

    designs = []
    for row_number, row in design_rows:
        location = f"{path}, row {row_number}"
        if _has_content(row[len(header) :]):
            raise UserError(f"{location} has more cells than the header; are there decimal commas without quotes?")
        designs.append(_parse_design(row, parameters_by_index, space, location))
    return designs


def _create_row_readers(path: Path) -> list[Iterator[Row]]:
    """Return an iterator over the file's rows for each delimiter that the file may use."""
    match path.suffix.lower():
        case ".csv" | ".tsv" | ".txt":
            text = read_text(path, MAX_CSV_SIZE_MB)
            return [
                csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
                for delimiter in _DELIMITERS
            ]
        case ".parquet":
            return [_read_parquet_rows(path)]
        case _:
            raise UserError(
                f"optimizer.start_from: {path} is neither a campaign's directory nor a .csv or .parquet file"
            )


def _read_parquet_rows(path: Path) -> Iterator[Row]:
    """Yield the column names and then each row, as text."""
    import pandas as pd

    try:
        table = pd.read_parquet(path).head(MAX_DESIGN_COUNT + 1)
    except ValueError:
        raise UserError(f"{path} is not a Parquet file") from None
    yield [str(name) for name in table.columns]
    for row in table.itertuples(index=False):
        yield [str(cell) for cell in row]


def _get_required_columns(space: SearchSpace) -> set[str]:
    """Return the columns that identify the header: those of the searched parameters that have no default."""
    required = [parameter for parameter in space.parameters if parameter.name not in space.optional_defaults]
    return {_normalize_column_name(parameter.name) for parameter in required or space.parameters[:1]}


def _find_header(
    row_readers: Sequence[Iterator[Row]], required_columns: set[str], path: Path
) -> tuple[list[str], Iterator[tuple[int, Row]]]:
    """Return the first row of any reader that has all `required_columns`, and that reader's later rows with numbers."""
    missing_columns = required_columns
    for row_reader in row_readers:
        numbered_rows = enumerate(row_reader, start=1)
        for _, row in islice(numbered_rows, _MAX_HEADER_ROW_NUMBER):
            header = [_normalize_column_name(cell) for cell in row]
            if required_columns <= set(header):
                return header, numbered_rows
            # The error message describes the row that is closest to a complete header.
            missing_columns = min(missing_columns, required_columns - set(header), key=len)
    raise UserError(f"{path} has no column for {', '.join(sorted(missing_columns))}")


def _match_columns(header: Sequence[str], space: SearchSpace, path: Path) -> dict[int, Parameter]:
    """Return the evaluator's parameter for each column that names one, by column index."""
    all_parameters = (*space.evaluator.parameters(), *space.evaluator.held_parameters())
    parameters_by_column = {_normalize_column_name(parameter.name): parameter for parameter in all_parameters}
    for column in parameters_by_column:
        if header.count(column) > 1:
            raise UserError(f"{path} has two columns named {column}")
    return {
        index: parameters_by_column[column] for index, column in enumerate(header) if column in parameters_by_column
    }


def _parse_design(
    row: Row, parameters_by_index: Mapping[int, Parameter], space: SearchSpace, location: str
) -> dict[str, ParameterValue]:
    cells = {parameter: row[index] if index < len(row) else "" for index, parameter in parameters_by_index.items()}
    defaults = space.add_optional_defaults(space.fixed)
    design = parse_design_values(cells, defaults, space.evaluator.find_inactive_values, location)
    violation = space.find_bound_violation(design)
    if violation:
        raise UserError(f"{location} {violation}")
    return space.select_parameters(design)


def _has_content(cells: Row) -> bool:
    return any(cell.strip() for cell in cells)


def _normalize_column_name(text: str) -> str:
    return re.sub(r"[\s-]+", "_", text.strip().lower())
