"""From goal to schedule to reflection to the next goal. It needs no model."""
