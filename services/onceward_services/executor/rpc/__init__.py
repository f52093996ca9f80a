"""The methods of ExecutorService."""
