"""Questions put to a fitted net: posteriors, surprise and estimates of log Z."""
