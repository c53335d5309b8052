"""The recipe of the two small networks that find faces and hold their pose."""
