"""Where the time goes: what is measured, and the report that users read."""
