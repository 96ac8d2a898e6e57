"""The code that runs inside a cold start.

These files are sent there as text, and may use only the standard library of Python 3.9.
"""
