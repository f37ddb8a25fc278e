"""Azure Data Factory and Synapse triggers: git folders, single files, ARM exports and their expressions."""
