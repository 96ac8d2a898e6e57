"""From trials, scenes, answer keys and a policy to verdicts. Nothing here calls an agent."""
