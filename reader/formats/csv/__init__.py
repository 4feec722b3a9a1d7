"""Delimited text, as programs and spreadsheets write it.

records.py   lines to records, since a quoted field may span lines
layout.py    a file's delimiter and header
types.py     the columns' types, from a sample
reader.py    records to typed rows, through pyarrow
"""
