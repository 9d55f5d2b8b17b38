"""Records in the label memory: values that are copied from the text, found by ridge regression on its words."""
