"""Results as people and other programs take them: table, JSON Lines, plot and SigMF."""
