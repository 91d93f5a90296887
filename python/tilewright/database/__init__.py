"""What tuning has learned: its records, their file, and their use in a compile."""
