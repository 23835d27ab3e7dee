"""From the user's rows to weighted cases, and back."""
