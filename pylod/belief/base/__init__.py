"""What the public models inherit: scikit-learn's interface, and their saved form."""
