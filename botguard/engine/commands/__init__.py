"""The operator's commands, which propose rules as a policy does."""
