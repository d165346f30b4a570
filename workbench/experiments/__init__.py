"""What the nightly notebook imports. Users own copies of it, so this path is public."""
