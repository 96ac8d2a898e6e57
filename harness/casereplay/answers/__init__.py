"""This package holds what the agent must not see: the answer keys, and the rulings on them."""
