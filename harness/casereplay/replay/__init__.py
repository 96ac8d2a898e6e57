"""Runs trials in worker processes.

In the parent process, `trials` is the entry point, and `pool` hands each `Job` to a worker. In a worker, `worker` loads
the agent, and `conversation` plays one trial.
"""
