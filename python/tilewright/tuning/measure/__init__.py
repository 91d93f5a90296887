"""Building candidates, checking them and timing them, on this machine or on a cluster."""
