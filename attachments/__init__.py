"""The content-addressed object store, file names, images, extractors, and the derived indexes."""
