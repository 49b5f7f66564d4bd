"""What SQL holds, kept in memory in the form that ranking needs."""
