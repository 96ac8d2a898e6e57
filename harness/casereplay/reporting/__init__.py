"""This package builds the certificate, and writes it as a page, JSON, JUnit XML or Markdown."""
