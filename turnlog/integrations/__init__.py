"""turnlog inside other programs. Each module needs only the library that it is named for."""
