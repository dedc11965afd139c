// Virtual memory.
