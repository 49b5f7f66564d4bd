"""Lessons: learned from `tools` or `written`, spread by `sharing`, judged by `evidence`. See `teacher`."""
