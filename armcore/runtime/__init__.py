"""The machine, threads, tensors, windows, and the policy that shares work out."""
