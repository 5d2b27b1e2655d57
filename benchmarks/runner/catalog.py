"""The list of benchmarks, in the order of docs/benchmarks.md."""

import ast
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from benchmarks.runner.cases import Case

TFHE_RS = "Cargo, to build tfhe-rs"
CIRCUITS = "the netlists in `../shared/circuits`"


@dataclass(frozen=True)
class Benchmark:
    module: str
    """Its module within this package, whose last part also gives the benchmark its name."""
    title: str
    minutes: float
    """Roughly how long its usual cases take on one core of a current server."""
    needs: str = ""
    flags: str = ""
    """The options that its command needs."""
    mean_goal: float | None = None
    """The least that the geometric mean of its rows' ratios may be."""

    @property
    def name(self) -> str:
        return self.module.partition(".")[2].replace("_", "-")

    @property
    def is_measurement(self) -> bool:
        """Measurements run when no benchmark is named, and only their tables are stored."""
        return self.module.startswith("measurements.")

    @property
    def command(self) -> str:
        return f"python -m benchmarks {self.name} {self.flags}".strip()

    @property
    def duration(self) -> str:
        if self.minutes <= 1:
            return "under a minute" if self.minutes < 1 else "about a minute"
        return f"about {self.minutes:g} minutes" if self.minutes < 120 else f"about {self.minutes / 60:.0f} hours"

    def description(self) -> str:
        """Reads the module's docstring without importing it, so that a broken benchmark does not stop the others."""
        spec = find_spec(f"benchmarks.{self.module}")
        assert spec and spec.origin
        return ast.get_docstring(ast.parse(Path(spec.origin).read_text("utf-8"))) or ""

    def cases(self) -> dict[str, Case]:
        return dict(import_module(f"benchmarks.{self.module}").CASES)

    def case_names(self) -> dict[str, bool]:
        """Lists its cases, and says of each whether it runs without being named."""
        named_only = getattr(import_module(f"benchmarks.{self.module}"), "NAMED_ONLY", ())
        return {name: name not in named_only for name in self.cases()}


SECTIONS = {
    "Speed beside other libraries": (
        Benchmark("measurements.lookups", "Lookups beside tfhe-rs", 3, TFHE_RS),
        Benchmark("measurements.integers", "Integers beside tfhe-rs", 2, TFHE_RS, mean_goal=5),
        Benchmark(
            "measurements.concrete", "Programs beside Concrete", 5, "concrete-python 2.11", "--concrete PYTHON", 20
        ),
        Benchmark(
            "measurements.circuits", "Circuits beside tfhe-rs", 10, f"Yosys, {CIRCUITS}, and {TFHE_RS}", mean_goal=8
        ),
        Benchmark(
            "measurements.models",
            "Models beside Concrete ML",
            10,
            f"Concrete ML 1.9, the models in `../shared/models`, and {TFHE_RS}",
            "--concrete-ml PYTHON",
        ),
        Benchmark(
            "measurements.openfhe",
            "Batched lookups beside OpenFHE",
            5,
            "OpenFHE 1.6 and 11 GB of memory",
            "--openfhe PYTHON",
        ),
    ),
    "Lathe's methods and large programs": (
        Benchmark("measurements.patterns", "Atomic patterns", 2),
        Benchmark("measurements.applications", "Applications", 12, f"9 GB of memory, and {TFHE_RS}"),
        Benchmark("measurements.adders", "Adders in BGV", 5),
        Benchmark("measurements.cluster", "Two workers and two threads", 9, "two idle cores and 20 GB of memory"),
        Benchmark("measurements.mnist", "MNIST by stage", 6, "the packages mlxtend and scikit-learn"),
    ),
    "The compiler and the optimizer": (
        Benchmark("measurements.compile_time", "Compile time", 4, TFHE_RS),
        Benchmark("measurements.optimizer", "Search time", 0.5, TFHE_RS),
        Benchmark("measurements.row_growth", "Time for each row", 4),
        Benchmark("measurements.mapping", "Circuit mapping", 3, f"Yosys and {CIRCUITS}"),
    ),
    "Noise": (
        Benchmark("measurements.noise", "Noise of lookups", 6),
        Benchmark("measurements.bgv_noise", "Noise in BGV", 2),
        Benchmark("measurements.exports", "Exports to tfhe-rs", 15, TFHE_RS),
    ),
    "Long checks": (
        Benchmark("checks.defaults", "Defaults beside forced choices", 300),
        Benchmark("checks.costs", "Costs beside the last release", 2, f"{CIRCUITS} for some of its cases"),
        Benchmark("checks.predictions", "Predicted time", 3),
        Benchmark("checks.fft_noise", "FFT error", 2),
        Benchmark("checks.random_programs", "Random programs", 15),
        Benchmark("checks.random_verilog", "Random Verilog", 3, "Yosys and Icarus Verilog"),
        Benchmark("checks.circuit_vectors", "Test vectors of circuits", 12, f"Yosys and {CIRCUITS}"),
        Benchmark("checks.fuzz", "Fuzzing", 20, "Linux"),
    ),
    "Tools": (
        Benchmark("tools.paper", "The paper's tables", 0.5),
        Benchmark("tools.concrete_tables", "Concrete's tables", 0.5, "Concrete's tables in `../shared/reference`"),
        Benchmark("tools.security", "Security ratings", 120, "a checkout of the lattice estimator", "--estimator DIR"),
        Benchmark("tools.tfhe_rs_profile", "The profile of tfhe-rs", 5, TFHE_RS),
        Benchmark("tools.record_costs", "Recording a release's costs", 2, CIRCUITS),
    ),
}
BENCHMARKS = {each.name: each for section in SECTIONS.values() for each in section}
