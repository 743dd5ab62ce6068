"""The EndoSSL study (Hirsch et al., 2023)."""
