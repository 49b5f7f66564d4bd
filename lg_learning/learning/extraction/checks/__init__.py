"""What the model returns is a proposal. These keep what the conversation bears out."""
