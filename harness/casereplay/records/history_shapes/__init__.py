"""One file for each shape of history.

A shape turns a table into a frame with a line for each row that some arrival could see: `row`, its index in
the source; `since` and `until`, the arrivals that see it; `start`, where its own span starts; and `own`,
when that span is known. Where a record has several states, `record` numbers it, and `outranked` says when a later
state is known. The lines are in the order that a scene has them.
"""
