"""The guarded SQLite database that tools, rules and queries on records all use.

The container sandbox runs this package on a bare Python. So it must import only the standard library, and those few
modules of casereplay that do the same. The tests in tests/sandbox/remote check this.
"""
