"""What to try next: search strategies, mutators and cost models."""
