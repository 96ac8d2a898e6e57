"""Mends ids that a spreadsheet took for numbers in one export and not in another."""

from casereplay.records.cells import first_of
from casereplay.records.values import Column


def restore_zeros(*columns: Column) -> None:
    """Where one column writes 0042 and another, with no leading zero anywhere, writes 42, they are the same id."""
    for padded in columns:
        zeroed = padded.distinct.filter(padded.distinct.str.contains("^0[0-9]+$"))
        if zeroed.is_empty():
            continue
        width, figures = len(zeroed[0]), padded.distinct.filter(padded.distinct.str.contains("^[0-9]+$"))
        if (figures.str.len_chars() != width).any():
            continue
        for bare in columns:
            short = bare.distinct.filter(bare.distinct.str.contains(f"^(0|[1-9][0-9]{{0,{width - 2}}})$"))
            if not short.str.zfill(width).is_in(zeroed.implode()).any():
                continue
            if not bare.distinct.str.contains("^0[0-9]").any():
                bare.pad(short, width, padded)
            elif not bare.is_declared_text:  # It has both kinds, so they may be different ids.
                unlinked = short.filter(short.str.zfill(width).is_in(zeroed.implode()))
                raise bare.where(
                    first_of(bare.cells.is_in(unlinked.implode())),
                    f"links to nothing, but would with the leading zeros of {padded.name}",
                    f"Write the ids alike. If they are different ids, add `types: {{{bare.name}: text}}`.",
                )
