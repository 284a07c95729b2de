"""All-reduce symmetric K-FAC or Shampoo statistics as packed triangles, which halves the bytes.

    torchrun --standalone --nproc-per-node 2 examples/packed_all_reduce.py
"""

import os

import torch
import torch.distributed as dist

from tilemove import launch


def all_reduce_symmetric(matrices: torch.Tensor) -> int:
    """Sum `matrices` over the ranks, in place. Returns the bytes sent."""
    packed = launch.trttp(matrices, order="row")
    dist.all_reduce(packed)
    launch.tpttr(packed, order="row", symmetric=True, out=matrices)
    return packed.nbytes


def main() -> None:
    device, backend = torch.device("cpu"), "gloo"
    if accelerator := torch.accelerator.current_accelerator(check_available=True):
        count = torch.accelerator.device_count()
        device = torch.device(accelerator.type, int(os.environ["LOCAL_RANK"]) % count)
        torch.accelerator.set_device_index(device)
        if int(os.environ["LOCAL_WORLD_SIZE"]) <= count:  # only gloo lets ranks share a device
            backend = dist.get_default_backend_for_device(device)
    dist.init_process_group(backend)

    torch.manual_seed(dist.get_rank())
    # Whole numbers, so that the order in which ranks are added cannot show.
    activations = torch.randint(-8, 9, (4, 512, 129)).float().to(device)
    statistics = activations.mT @ activations
    want = statistics.clone()
    dist.all_reduce(want)
    sent = all_reduce_symmetric(statistics)
    if dist.get_rank() == 0:
        print(f"sent {sent / want.nbytes:.1%} of the bytes")
        print("identical to a full all-reduce:", torch.equal(statistics, want))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
