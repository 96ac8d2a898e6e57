"""Bundles: single files from which another machine can reproduce a failure and test a fix for it.

`manifest`, `bundle` and `archive` define the file, and `verification` checks it. A *cold start* runs a bundle's code
in a new, empty folder: `cold_start` drives it from outside, and `bootstrap` is the code that runs inside. A *round*
is one attempt within a cold start, and a *hit* is a round that shows the failure. The *oracle* is the set of checks
that define failure and success. `commands` joins these parts into the `bundle` commands.
"""
