"""The parts of the pass `gradient`: reverse-mode differentiation."""
