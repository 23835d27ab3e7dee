"""From the user's rows to weighted patterns of codes, and back."""
