"""What the widgets do, in a form that a script can call."""
