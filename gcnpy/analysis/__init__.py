"""What can be learnt about a program or an `Op`."""
