"""A DLRM-style training step: pad each user's history, spread it over their candidates, and pack the interactions."""

from collections.abc import Callable

import torch
from torch import Tensor

from tilemove import launch

DEVICE = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
USERS, BATCH, HISTORY, ITEM_FIELDS, WIDTH = 8, 256, 10, 17, 16
FIELDS = HISTORY + ITEM_FIELDS


def with_tilemove(events: Tensor, offsets: Tensor, items: Tensor, candidates: Tensor) -> Tensor:
    users = launch.jagged_to_padded(events, offsets, HISTORY, side="left")  # the latest events
    fields = torch.cat([launch.feeds_repeat(users, candidates, BATCH), items], 1)  # a fixed size: no wait
    return launch.trttp(fields @ fields.mT, "L", order="row", diagonal=False)


def with_torch(events: Tensor, offsets: Tensor, items: Tensor, candidates: Tensor) -> Tensor:
    latest = [history[-HISTORY:] for history in events.split(offsets.diff().tolist())]
    users = torch.stack([torch.nn.functional.pad(history, (0, 0, HISTORY - len(history), 0)) for history in latest])
    spread = users.repeat_interleave(candidates, 0)
    fields = torch.cat([torch.cat([spread, spread.new_zeros(BATCH - len(spread), HISTORY, WIDTH)]), items], 1)
    rows, columns = torch.tril_indices(FIELDS, FIELDS, -1, device=DEVICE)
    return (fields @ fields.mT)[:, rows, columns]


def main() -> None:
    torch.manual_seed(0)
    offsets = torch.tensor([0, *torch.randint(2 * HISTORY, (USERS,)).cumsum(0)], device=DEVICE)
    events = torch.randn(int(offsets[-1]), WIDTH, device=DEVICE, requires_grad=True)
    items = torch.randn(BATCH, ITEM_FIELDS, WIDTH, device=DEVICE, requires_grad=True)
    candidates = torch.randint(5, BATCH // USERS, (USERS,), device=DEVICE)
    clicks = torch.randint(2, (BATCH,), device=DEVICE).float()
    real = (torch.arange(BATCH, device=DEVICE) < candidates.sum()).float()
    head = torch.nn.Linear(FIELDS * (FIELDS - 1) // 2, 1).to(DEVICE)

    def step(interact: Callable[..., Tensor]) -> list[Tensor]:
        features = interact(events, offsets, items, candidates)
        loss = torch.nn.functional.binary_cross_entropy_with_logits(head(features)[:, 0], clicks, real)
        return [features, *torch.autograd.grad(loss, [events, items])]

    (features, *gradients), (want_features, *want_gradients) = step(with_tilemove), step(with_torch)
    print("identical interactions:", torch.equal(features, want_features))
    # An event's gradient is a sum over candidates, which torch adds in another order.
    pairs = zip(gradients, want_gradients, strict=True)
    print("same gradients:", all(torch.allclose(ours, want, rtol=1e-5, atol=1e-8) for ours, want in pairs))


if __name__ == "__main__":
    main()
