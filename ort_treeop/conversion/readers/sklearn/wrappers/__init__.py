"""The models that hold others. A member is any model that we convert."""
