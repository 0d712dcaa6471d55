"""The whole config, and planning and dispatching its trials."""
