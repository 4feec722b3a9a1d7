"""Stages that read their input in order."""
