"""From a question to its hits. `finder` names the steps."""
