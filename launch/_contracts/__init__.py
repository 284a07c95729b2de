"""What each operator means: its checks, its reference in plain torch, and its rules for autograd, vmap and DTensor."""
