"""Who sees a lesson: where it is filed, who was taught it, and what of it may be shown."""
