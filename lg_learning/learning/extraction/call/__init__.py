"""The one call: what the model is shown, the form that it fills in, and what that costs."""
