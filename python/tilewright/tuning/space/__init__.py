"""What may be tried: design spaces, the rules that make them, and postprocessors."""
