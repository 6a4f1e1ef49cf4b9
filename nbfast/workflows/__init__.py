"""What joins bulk and single cells."""
