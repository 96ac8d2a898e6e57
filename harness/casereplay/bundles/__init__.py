"""One file from which another machine reproduces a failure."""
