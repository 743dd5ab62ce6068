"""The benchmark on clips. With the default settings it is the stride paper's study."""
