"""The steps of a schedule, each a function from one model to the next, or a refusal."""
