"""Lessons that a model or the agent wrote. Start at `learner`."""
