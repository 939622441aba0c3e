"""The types that everything else passes around: Task -> Items -> Requests -> Backend -> Replies -> Records."""
