"""Programs whose results in eager PyTorch are what descriptors must give."""
