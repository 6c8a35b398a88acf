"""Finding faults in a reply, holding back what is in doubt, and choosing remedies."""
