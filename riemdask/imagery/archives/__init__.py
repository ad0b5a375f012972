"""Archives as they come: files become layers, layers become scenes, and scenes a mosaic."""
