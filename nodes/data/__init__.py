"""What a run is made of: plain, frozen values that import no node."""
