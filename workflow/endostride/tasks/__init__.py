"""What is predicted, and from which samples."""
