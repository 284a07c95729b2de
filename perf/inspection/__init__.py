"""What the cases compile to and do on a device that need not be here."""
