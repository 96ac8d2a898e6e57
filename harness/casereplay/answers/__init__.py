"""What the agent must not see: answer keys and the rulings on them."""
