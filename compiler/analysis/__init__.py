"""What can be proven about a plain graph without expanding its arrays."""
