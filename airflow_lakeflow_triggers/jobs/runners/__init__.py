"""Where a task's work happens."""
