"""Recurrent layers, cells and decoders."""
