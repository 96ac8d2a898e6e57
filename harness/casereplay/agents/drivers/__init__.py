"""Holds the drivers that import an optional package, such as a provider's SDK.

A kind's file in `kinds/` must import without any extra, so it imports its driver from here only when it starts.
"""
