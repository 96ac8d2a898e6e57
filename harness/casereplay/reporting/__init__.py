"""The certificate, as data and as a page."""
