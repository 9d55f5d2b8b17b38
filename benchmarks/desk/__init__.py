"""The label memory on the kinds of file that a support desk has."""
