"""Whether a lesson helps: from a run's outcome, through the ledger, to its confidence."""
