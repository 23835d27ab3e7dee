"""The label models SL, IL, CI and ICI, and stacks of them."""
