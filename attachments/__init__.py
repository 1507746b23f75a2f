"""The content-addressed object store, file names, images, and the derived index."""
