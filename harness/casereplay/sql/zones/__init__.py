"""Makes a study's SQL read dates in the study's zone.

Times are stored in UTC, and SQLite knows no other calendar. So `rewrite` finds each place in a statement where a time
may meet a date, and has it use the collation and the functions of `functions`. A study in UTC needs none of this.
"""
