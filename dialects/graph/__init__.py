"""The graph dialect: tensor ops with symbolic shapes, one file a family."""
