"""The engine under the label models: log p(x, y) is a sum of terms, and a fit is a value."""
