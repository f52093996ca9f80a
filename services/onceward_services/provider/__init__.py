"""The provider service: model calls, with retries, fallbacks, output budgets and prices."""
