"""The native CPU back end: a tape becomes machine code, which one call runs without the GIL."""
