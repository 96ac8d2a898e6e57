"""The place where a trial's tools run. Each trial has its own copy of the records, and every call is recorded."""
