"""What the readers of bundles and factories share: files with line numbers, and findings about them."""
