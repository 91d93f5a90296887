"""Importers: other frameworks' models, as modules in the graph dialect."""
