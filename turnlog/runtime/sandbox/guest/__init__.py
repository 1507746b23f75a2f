"""What runs inside the sandbox, where this package is all of turnlog that exists."""
