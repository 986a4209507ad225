"""One batch of envelopes in one transaction, whoever supplies them."""
