"""From a scheduled kernel on flat buffers to device code for an NVIDIA GPU."""
