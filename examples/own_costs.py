"""Parameters for an accelerator that computes for free, and waits only for its keys to stream from memory."""

from dataclasses import dataclass

import lathe
from lathe.custom import CostModel


@dataclass
class Streaming(CostModel):
    """Prices are in seconds. The two keys lie in memories of different speeds."""

    bootstrap_bytes_per_second: float
    switch_bytes_per_second: float

    def bootstrap(self, x):
        return 8 * x.n * (x.k + 1) ** 2 * x.pbs.level * x.N / self.bootstrap_bytes_per_second

    def key_switch(self, x):
        return 8 * (x.n + 1) * x.ks.level / self.switch_bytes_per_second


if __name__ == "__main__":
    for switch_speed in (400e9, 4e9):
        found = lathe.optimize(3, norm=5, target="tfhe-rs", cost_model=Streaming(400e9, switch_speed))
        shape = f"n = {found.parameters.lwe_dimension}, ks_level = {found.parameters.ks_level}"
        print(f"key switch at {switch_speed / 1e9:g} GB/s: {shape}, {1e3 * found.cost:.2f} ms")
