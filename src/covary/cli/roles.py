"""Which columns of a table a fit takes, and which of their rows."""

from typing import Any, NamedTuple

import numpy as np

import covary as cv
from covary.cli.common import listed, say
from covary.cli.places import Columns
from covary.cli.tables import Table
from covary.fitting.model.observations import Labels
from covary.inputs.frames import with_zone


class Roles(NamedTuple):
    """The kernel sees the first `inputs` of `x`, and the others are covariates."""

    x: list[str]
    inputs: int
    y: list[str]
    yerr: list[str]
    by: str | None

    def labels(self, *, log: bool) -> Labels:
        return Labels(tuple(self.x), ", ".join(self.y), ", ".join(self.yerr) or None, log)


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
        if len(unused) == 2 and not _is_dated(table, unused[0]) and _is_dated(table, unused[1]):
            unused.reverse()  # dates are inputs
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
    _settle_types(table, roles)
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
        rule = "--log needs positive values. Leave --log out, or fit a column such as log(1 + y)"
        values[name] = _numbers(table, name, kept, lambda v: (v <= 0) & log, rule)
        if error:
            rule = "a standard error cannot be negative"
            errors[name] = _numbers(table, error[0], kept, lambda v: v < 0, rule)
    rows = np.isfinite(list(values.values())).any(axis=0)
    if names is not None:  # rows with no value stay, so that a series with none is reported
        rows = table.complete(roles.x)[0] & (names != "")
    if log:  # to first order, the error of a logarithm is the relative error
        errors = {name: error / values[name] for name, error in errors.items()}
        values = {name: np.log(column) for name, column in values.items()}

    def taken(columns: Columns) -> Any:
        columns = {name: column[rows] for name, column in columns.items()}
        return columns if len(columns) > 1 else next(iter(columns.values()), None)

    zone = "UTC" if any(map(table.is_zoned, roles.x[: roles.inputs])) else None
    points = {name: with_zone(table.column(name)[rows], zone) for name in roles.x}
    return points, taken(values), taken(errors), None if names is None else names[rows]


def _settle_types(table: Table, roles: Roles) -> None:
    """A column's role decides whether its digits may be dates."""
    given = table.options.date_format
    fits_any_number = bool(given) and str(given).count("%") == 1  # as %Y does from 1000 to 9999
    for name in (*roles.y, *roles.yerr):
        table.column(name, digits_may_be_dates=False)
    for name in roles.x[roles.inputs :]:
        table.column(name, digits_may_be_dates=not fits_any_number)
    dated = [name for name in roles.x if _is_dated(table, name)]
    if given and not dated:
        inputs = ", ".join(roles.x[: roles.inputs])
        raise cv.InputError(f"--date-format {given!r} fits none of the input columns, {inputs}.")
    if fits_any_number and len(both := [n for n in roles.x[: roles.inputs] if n in dated]) > 1:
        raise cv.InputError(
            f"--date-format {given!r} fits each of {', '.join(both)}. Leave it out, and the "
            "years are read as numbers."
        )


def _is_dated(table: Table, name: str) -> bool:
    return table.column(name).dtype.kind == "M"


def _numbers(table: Table, name: str, kept: Any, wrong: Any, rule: str) -> Any:
    column = table.column(name)
    if column.dtype.kind == "M":
        raise cv.InputError(f"The column {name} holds dates, which only --x can.")
    if (bad := np.flatnonzero(kept & wrong(column))).size:
        value = column[bad[0]]
        # Zeros, and values that vary, are data: dropping them would bias the fit.
        may_be_code = value < 0 and (column[bad] == value).all()
        advice = f" If that stands for a missing value, give --missing={value:g}." * int(
            may_be_code
        )
        raise cv.InputError(f"{name} is {value:g} in row {bad[0] + 1}, but {rule}.{advice}")
    return np.where(kept, column, np.nan)
