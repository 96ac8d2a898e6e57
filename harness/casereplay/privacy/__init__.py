"""What personal data and secrets look like, and what takes their place. It takes plain settings, and no study."""
