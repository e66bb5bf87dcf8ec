"""Model calls: providers, retries, the reply cache, cassettes and the budget."""
