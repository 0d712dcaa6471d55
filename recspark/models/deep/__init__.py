"""Neural models. Their declarations load without PyTorch, so the driver never imports it."""
