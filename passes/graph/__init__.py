"""Passes from graph ops to better graph ops."""
