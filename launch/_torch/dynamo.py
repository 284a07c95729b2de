"""What Dynamo records without tracing. Only a traced call imports this, since loading Dynamo takes seconds."""

import torch

from tilemove.launch._torch.out import write_out

torch.compiler.allow_in_graph(write_out)
