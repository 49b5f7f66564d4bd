"""The verbs that read and change records: of one store, of the lessons, and across all stores."""
