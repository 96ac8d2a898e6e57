"""The commands that check a store or erase from it: `check`, `forget` and `purge`."""
