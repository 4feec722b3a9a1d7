"""Uploading the next batch while the GPU computes on this one."""
