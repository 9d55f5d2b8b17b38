"""The label memory: running sums of a frozen encoder's vectors, and the classifier that they give."""
