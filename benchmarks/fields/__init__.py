"""Records in the label memory, on the SNIPS stream."""
