"""Recurrent ops with gates of their own: LSTM and GRU."""
