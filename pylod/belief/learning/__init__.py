"""Finding parameters: by sampled updates, or by the exact gradient."""
