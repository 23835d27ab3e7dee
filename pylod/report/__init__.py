"""Tables, plots and HTML pages. Each is a function of a model, never a method."""
