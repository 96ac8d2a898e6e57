"""What an agent wrote, checked as text: its ids, amounts, claims and language. Nothing here does I/O."""
