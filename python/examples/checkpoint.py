"""Saves a model's weights, and loads them again, on the GPU if there is one."""

import torch

import warpack.torch

device = "cuda" if torch.cuda.is_available() else "cpu"
model = torch.nn.Linear(2048, 2048, device=device, dtype=torch.bfloat16)
warpack.torch.save_file(model.state_dict(), "model.wpk", metadata={"step": "1000"})

restored = torch.nn.Linear(2048, 2048, device="meta")
restored.load_state_dict(warpack.torch.load_file("model.wpk", device=device), assign=True)
assert torch.equal(restored.weight, model.weight)
print(f"loaded step {warpack.torch.load_metadata('model.wpk')['step']} by {warpack.torch.last_route()}")
