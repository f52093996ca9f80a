"""What `onceward doctor` checks."""
