"""The loop dialect: a kernel as named blocks over spatial and reduction axes."""
