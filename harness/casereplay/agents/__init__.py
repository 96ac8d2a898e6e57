"""Plans and drives the agents that a study names. Start with `kinds/`, which has one file for each kind of agent."""
