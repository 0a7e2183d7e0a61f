"""What passes between the other packages."""
