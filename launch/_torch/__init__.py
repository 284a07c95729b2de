"""What torch sees of an operator: the dispatcher, transforms and DTensor."""
