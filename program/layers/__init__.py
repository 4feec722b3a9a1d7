"""The functions that users build graphs with. Each adds operators and returns Variables."""
