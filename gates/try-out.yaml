# A first look, as `gates: try-out`: is the agent mostly right? It is no basis for letting it near customers.
# It needs 14 cases, if none fails.
confidence: 0.95
repeats: 2
outcome: {at_least: 0.80}
consistency: {at_least: 0.80}
grounding: {at_least: 0.80}
