"""Reading ahead, and work on threads and processes."""
