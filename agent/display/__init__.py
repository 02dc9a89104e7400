"""Results and agents as HTML for a notebook: offline, bounded, and with every value shown as text."""
