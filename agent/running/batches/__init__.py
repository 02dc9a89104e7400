"""The parts of a batch: what tells its tasks apart, which goes next, and what a job does with those that it knows."""
