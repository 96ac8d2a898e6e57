"""This package replays an agent on a case set, scores the stored trials, and answers queries about runs."""
