"""The traces that wait to be learned from, and the leases by which workers share them."""
