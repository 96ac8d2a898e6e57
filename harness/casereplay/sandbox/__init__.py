"""Where a trial's tools run: private records, guarded SQL and captured attempts."""
