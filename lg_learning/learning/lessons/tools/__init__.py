"""Lessons from failed tool calls and their retries, made by rules. Start at `learner`."""
