"""An executor among others: taking runs, keeping its lease, and passing on news."""
