"""Where a case parts into its scene and its answer key."""
