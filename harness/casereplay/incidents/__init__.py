"""This package turns recorded live sessions that went wrong into regression cases, and replays them."""
