"""Finds personal data and secrets, and makes the stand-ins that replace them.

`Scrubber` protects a study's records. `Finder` and `Replacer` redact incidents and bundles. Both rely on `Detector`.
The `secret*` modules mask keys and passwords. This package takes plain settings, and never imports a study.
"""
