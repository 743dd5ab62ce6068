"""Networks and other encoders."""
