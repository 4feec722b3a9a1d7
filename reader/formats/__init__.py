"""File formats: records, examples, images, folders and IDX arrays."""
