"""Which columns of a table a fit takes, and which of their rows."""

from typing import Any, NamedTuple

import numpy as np

import covary as cv
from covary.cli.common import listed, say
from covary.cli.places import Columns
from covary.cli.tables import Table
from covary.fitting import Labels


class Roles(NamedTuple):
    """The kernel sees the first `inputs` of `x`, and the others are covariates."""

    x: list[str]
    inputs: int
    y: list[str]
    yerr: list[str]
    by: str | None

    def labels(self, table: Table, *, log: bool) -> Labels:
        is_zoned = any(map(table.is_zoned, self.x[: self.inputs]))
        return Labels(tuple(self.x), ", ".join(self.y), ", ".join(self.yerr) or None, log, is_zoned)


def choose_columns(
    table: Table,
    x: list[str] | None,
    y: list[str] | None,
    yerr: list[str] | None,
    covariates: list[str] | None,
    by: str | None,
) -> Roles:
    """Two columns need no naming."""
    inputs, values, errors, others = (
        [table.resolve(name, option) for name in listed(given, table.names)]
        for given, option in ((x, "--x"), (y, "--y"), (yerr, "--yerr"), (covariates, "--covariate"))
    )
    unused = [name for name in table.names if name not in (*inputs, *others, *values, *errors, by)]
    if len(unused) == (not inputs) + (not values):
        unused.sort(key=lambda name: table.column(name).dtype.kind != "M")  # dates are inputs
        inputs, values = inputs or unused[:1], values or unused[-1:]
    if not inputs or not values:
        needed = " and ".join(
            option for option, given in (("--x", inputs), ("--y", values)) if not given
        )
        raise cv.InputError(
            f"Choose {needed} among the columns {', '.join(table.names)}. --x row counts the rows."
        )
    used = [*inputs, *others, *values, *errors, *filter(None, [by])]
    if twice := [name for name in used if used.count(name) > 1]:
        raise cv.InputError(f"The column {twice[0]} is named twice. Each can have one role.")
    if errors and len(errors) != len(values):
        raise cv.InputError(f"Give a --yerr for each --y; got {len(errors)} for {len(values)}.")
    if by and len(values) > 1:
        raise cv.InputError("--by takes one --y.")
    return Roles([*inputs, *others], len(inputs), values, errors, by)


def read_rows(table: Table, roles: Roles, *, log: bool) -> tuple[Columns, Any, Any, Any]:
    """The points, the values, their errors, and the name of each row's series.

    Several values come by name, and a row is kept if it has any of them.
    """
    table.require_dates(roles.x)
    for name in (*roles.y, *roles.yerr):
        table.take_as_numbers(name)
    for name in (*roles.y, *roles.yerr, *roles.x):
        table.refuse_undeclared_codes(name)
    names = table.texts(roles.by) if roles.by else None
    values, errors = {}, {}
    for number, name in enumerate(roles.y):
        error = roles.yerr[number : number + 1]
        kept, reasons = table.complete([*roles.x, name, *error])
        if names is not None:
            if count := (kept & (names == "")).sum():
                reasons.append(
                    f"{count:,} {'row has' if count == 1 else 'rows have'} no {roles.by}"
                )
            kept &= names != ""
        which = f" for {name}" * (len(roles.y) > 1)
        if reasons:
            dropped = f"{len(table) - kept.sum():,} of {len(table):,} rows{which}"
            say(f"Dropped {dropped}: {'; '.join(reasons)}.")
        if not kept.any():
            raise cv.InputError(
                f"No row has all of the chosen columns{which}, so there is nothing to fit."
            )
        rule = "--log needs positive values. Leave --log out"
        values[name] = _numbers(table, name, kept, lambda v: (v <= 0) & log, rule)
        if error:
            rule = "a standard error cannot be negative"
            errors[name] = _numbers(table, error[0], kept, lambda v: v < 0, rule)
    rows = np.isfinite(list(values.values())).any(axis=0)
    if names is not None:  # rows with no value stay, so that a series with none is reported
        rows = table.complete(roles.x)[0] & (names != "")
    if log:  # to first order, the error of a logarithm is the relative error
        errors = {name: own / values[name] for name, own in errors.items()}
        values = {name: np.log(own) for name, own in values.items()}

    def taken(columns: Columns) -> Any:
        columns = {name: column[rows] for name, column in columns.items()}
        return columns if len(columns) > 1 else next(iter(columns.values()), None)

    points = {name: table.column(name)[rows] for name in roles.x}
    return points, taken(values), taken(errors), None if names is None else names[rows]


def _numbers(table: Table, name: str, kept: Any, wrong: Any, rule: str) -> Any:
    column = table.column(name)
    if column.dtype.kind == "M":
        raise cv.InputError(f"The column {name} holds dates, which only --x can.")
    if (bad := np.flatnonzero(kept & wrong(column))).size:
        value = column[bad[0]]
        raise cv.InputError(
            f"{name} is {value:g} in row {bad[0] + 1}, but {rule}. "
            f"If that stands for a missing value, give --missing={value:g}."
        )
    return np.where(kept, column, np.nan)
