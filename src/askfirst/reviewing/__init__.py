"""`review`: the rows of a file that deserve a person's time, and the sheet that goes back into `learn`."""
