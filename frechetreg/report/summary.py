"""Any fit on at most about two screens, whatever the numbers of predictors and responses."""

from itertools import zip_longest

from frechetreg.core.wording import shortened
from frechetreg.exceptions import check_number
from frechetreg.report.page import Summary, Table, cell, number
from frechetreg.report.protocol import Reportable, TypicalFits
from frechetreg.spaces import Space

MAX_WIDTH = 96
MAX_ENTRIES = 6


def summarise(results: Reportable, alpha: float) -> Summary:
    check_number("alpha", alpha, 0, 1)
    findings, typical, (left, right, notes) = (
        results.findings,
        results.typical_fits(alpha),
        results.overview(),
    )
    sides = (
        [(f"{label}:", cell(label, value)) for label, value in facts.items()]
        for facts in (left, right | findings.summary_facts())
    )
    facts = [[a, b, f"  {c}", d] for (a, b), (c, d) in zip_longest(*sides, fillvalue=("", ""))]
    means = (_means if results.space.numeric else _objects)(results.space, typical)
    tables = [Table.of_frame(title, frame) for title, frame in findings.summary_tables(alpha).items()]
    notes = [*notes, typical.note, *findings.summary_notes()]
    return Summary([Table(findings.title, None, facts, "lrlr"), means, *tables], list(filter(None, notes)))


def _means(space: Space, fits: TypicalFits) -> Table:
    """With errors if there are any, for as many entries as fit on the page."""
    names = space.entry_names()
    title = "Fitted Fréchet means" + ("" if fits.errors is None else " with standard errors")
    for limit in (MAX_ENTRIES, 5, 3, 2, 1):
        shown, columns = space.featured_entries(limit), [["", *fits.labels]]
        for entry in shown:
            columns.append([shortened(names[entry]), *map(number, fits.entries[:, entry])])
            if fits.errors is not None:
                columns.append(["se", *(number(value, 3) for value in fits.errors[:, entry])])
        if sum(max(map(len, column)) + 2 for column in columns) <= MAX_WIDTH:
            break
    if len(shown) < len(space.featured_entries(MAX_ENTRIES + 1)):
        title += f" ({len(shown)} of {len(names):,} entries)"
    header, *rows = zip(*columns, strict=True)
    return Table(title, header, rows)


def _objects(space: Space, fits: TypicalFits) -> Table:
    objects = [shortened(repr(fitted), 40) for fitted in space.assemble(fits.entries)]
    if fits.errors is None:
        return Table("Fitted Fréchet means", ["", "object"], list(zip(fits.labels, objects, strict=True)))
    rows = list(zip(fits.labels, objects, map(number, fits.errors), strict=True))
    return Table("Fitted Fréchet means with bootstrap confidence balls", ["", "object", "radius"], rows)
