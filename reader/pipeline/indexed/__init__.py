"""Sources with random access, and the stages that only choose indices into them."""
