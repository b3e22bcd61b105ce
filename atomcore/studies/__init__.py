"""`atomcore compare`: arms × seeds, paired, with a verdict."""
