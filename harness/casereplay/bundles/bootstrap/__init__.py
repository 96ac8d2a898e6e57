"""What runs inside a cold start. These files are sent there as text, and need only Python 3.9's standard library."""
