"""One file for each shape of history.

A shape turns a table into a frame with a line for each row that some arrival could see: `row`, its index in
the source; `since` and `until`, the arrivals that see it; and `start`, where its own span starts. The lines
are in the order that a scene has them.
"""
