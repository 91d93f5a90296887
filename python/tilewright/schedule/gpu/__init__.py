"""The default rules for NVIDIA GPUs."""
