"""Reads a study's exports, and works out what was known when each case arrived.

An export passes through these modules in order:

1. `exports` reads a file or a query into a `RawTable` of texts, with a reader from `formats`.
2. `source` names the columns, and `cells` and `values` give each column its type.
3. `cases` finds the closed cases and the moment at which each one arrived.
4. `tables` works out when each row was known, with a module from `history_shapes`.
5. `views` gives each case the rows that were known at its arrival.
6. `protector` replaces personal data, if the study asks for that.

`history.rebuild` runs these steps.
"""
