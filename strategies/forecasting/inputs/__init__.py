"""What the models are given for each bar of a member."""
