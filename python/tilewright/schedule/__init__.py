"""Schedules: how the loops of a kernel run, apart from what they compute."""
