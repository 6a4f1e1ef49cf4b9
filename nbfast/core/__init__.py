"""What both analyses stand on: counts, designs, GLMs and blocks of work."""
