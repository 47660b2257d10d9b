"""Where orders go. Nothing outside this folder asks which broker an account has."""
