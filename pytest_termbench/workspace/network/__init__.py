"""Network policies that the host enforces, and that can change while a workspace lives."""
