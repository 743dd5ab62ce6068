"""The EndoSSL paper's study."""
