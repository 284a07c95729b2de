"""Have Dynamo put `write_out` into its graph untraced. Only a traced call imports this, since it loads Dynamo."""

import torch

from tilemove.launch._torch.out import write_out

torch.compiler.allow_in_graph(write_out)
