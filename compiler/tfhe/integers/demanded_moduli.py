"""Works back from the outputs to find whether each value is needed exactly, or only modulo something.

A product that is only ever reduced is never made in full, and an input that is only needed by its residues is
encrypted as them.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from math import lcm, prod

from lathe.compiler.linear import LinearCombination
from lathe.compiler.scalar.nodes import Call, Element, Entry, ScalarGraph
from lathe.compiler.tfhe.integers.choices import Representation
from lathe.compiler.tfhe.integers.estimates import residues_are_cheaper
from lathe.compiler.tfhe.integers.number import digit_count
from lathe.compiler.tfhe.integers.residues import LARGEST_RESIDUE, Basis, Ring, basis_for, basis_of

EXACT = None
WIDEST_SHARED_TORUS = 2**20
"""The widest output that may be in native residues if it has a narrow element too. Such an element is its own residue,
so one ciphertext would serve all the moduli, and past this product of them that leaves no room for noise."""


class DemandedModuli:
    def __init__(
        self,
        nodes: ScalarGraph,
        choices: Representation,
        outputs: Mapping[str, Sequence[LinearCombination]],
        reusable: bool,
        linear: Container[str],
    ) -> None:
        """Analyses the outputs. The ports named in `linear` are never held in residues."""
        self._linear = linear
        self.reusable = reusable
        """Whether outputs must serve as inputs. Then no port is in residues, and each output digit is fresh."""
        self._nodes, self._choices = nodes, choices
        self.rings_of: dict[int, dict[Ring | None, None]] = defaultdict(dict)
        """For each secret node that is needed, the rings that it is needed in, and `EXACT` if its own value is."""
        self.modular: set[int] = set()
        """The calls that are computed only on residues."""
        self.through: dict[int, Basis] = {}
        """The modular calls whose exact value is needed too, each with the basis that it is recombined from."""
        self.sums: dict[LinearCombination, Basis] = {}
        """Sums of products that are added up as residues, and recombined once."""
        self.readers: Counter[int] = Counter()
        self.outputs = {
            name: None if reusable or name in linear else self._output_basis(values) for name, values in outputs.items()
        }
        for name, values in outputs.items():
            for value in dict.fromkeys(values):
                self._want(value, self.outputs[name] or [EXACT])
        for index in reversed(range(len(nodes))):
            if index in self.rings_of and isinstance(call := nodes[index], Call):
                self._visit(index, call)
            elif index in self.rings_of and isinstance(entry := nodes[index], Entry):
                for _, leaf in entry.index:
                    self._want(leaf, [EXACT])

    def heaviest(self) -> tuple[int, Call | None]:
        """Estimates how many lookups the products and quotients take in digits, and finds the one that takes most."""
        total, most, worst, base = 0, 0, None, self._choices.base
        for index in self.rings_of:
            if isinstance(call := self._nodes[index], Call) and call.operation in ("mul", "pow", "floordiv", "mod"):
                ranges = [(call.low, call.high), *((each.low, each.high) for each in call.operands)]
                sizes = [digit_count(max(-low, high) + 1, base) for low, high in ranges]
                rings = [len(ring.radices) for ring in self.rings_of[index] if ring]
                count = sizes[0] ** 2 // 2 if call.operation == "pow" else 2 * sizes[1] * sizes[2]
                count = min(count, sum(size * size for size in rings)) if index in self.modular else count
                total += count
                most, worst = (count, call) if count > most else (most, worst)
        return total, worst

    def input_bases(self) -> dict[str, Basis]:
        """Finds the inputs to encrypt as residues: those used only in coprime rings that can hold them."""
        rings: dict[str, dict[Ring | None, None]] = defaultdict(dict)
        spans = {}
        for index, wanted in self.rings_of.items():
            if isinstance(element := self._nodes[index], Element):
                rings[element.name] |= wanted
                spans[element.name] = element.span
        found = {}
        for name, wanted in rings.items():
            basis = tuple(sorted(ring for ring in wanted if ring))
            moduli = [ring.modulus for ring in basis]
            if (
                len(basis) == len(wanted) > 1
                and lcm(*moduli) == prod(moduli) >= spans[name]
                and name not in self._linear
            ):
                found[name] = basis
        return {} if self.reusable else found

    def _want(self, value: LinearCombination, wanted: Iterable[Ring | None]) -> None:
        wanted = dict.fromkeys(wanted)
        products = self._products(value)
        if EXACT in wanted and len(products) > 1 and (basis := self._basis_for(value.span, products, recombined=True)):
            self.sums[value] = basis
            wanted = dict.fromkeys([*basis, *filter(None, wanted)])
        for index, _ in value.terms:
            if self._nodes[index].secret:
                self.rings_of[index] |= wanted
                self.readers[index] += 1

    def _products(self, value: LinearCombination) -> list[Call]:
        calls = (node for index, _ in value.terms if isinstance(node := self._nodes[index], Call))
        return list(filter(self._is_wide_product, calls))

    def _basis_for(self, span: int, products: Sequence[Call], recombined: bool) -> Basis | None:
        basis = basis_for(span, self._choices.kind)
        if basis and self._choices.by_cost:
            return basis if residues_are_cheaper(self._nodes, self._choices, products, basis, recombined) else None
        return basis

    def _is_wide_product(self, call: Call) -> bool:
        """Says whether a call is a product of two secrets that may take fewer lookups on residues than on digits."""
        if self._choices.kind == "radix" or not is_product(call):
            return False
        secret = all(self._nodes.is_secret(x) and x.span > 2 for x in call.operands if x.terms)
        return secret and call.span > self._choices.whole

    def _visit(self, index: int, call: Call) -> None:
        wanted = self.rings_of[index]
        rings = [ring for ring in wanted if ring]
        modulus = constant_modulus(call)
        closed = is_product(call) or (modulus is not None and all(modulus % ring.modulus == 0 for ring in rings))
        wide = prod(operand.span for operand in dict.fromkeys(call.operands)) > self._choices.whole
        if wide and EXACT not in wanted and closed:
            self.modular.add(index)
        elif wide and (basis := self._basis(call)):
            self.modular.add(index)
            self.through[index], rings = basis, [*basis, *(rings if is_product(call) else ())]
            self.rings_of[index] = dict.fromkeys([*basis, EXACT, *wanted])
        for operand in dict.fromkeys(call.operands):
            self._want(operand, rings if index in self.modular else [EXACT])

    def _basis(self, call: Call) -> Basis | None:
        kind, base = self._choices.kind, self._choices.base
        if (modulus := constant_modulus(call)) is not None:
            if kind != "radix" and (basis := basis_of(modulus, kind)):
                return basis
            return (Ring(base, modulus),) if base ** digit_count(modulus, base) % modulus == 0 else None
        return self._basis_for(call.span, [call], recombined=True) if self._is_wide_product(call) else None

    def _output_basis(self, values: Sequence[LinearCombination]) -> Basis | None:
        """Chooses residues for a sum of products and inputs, or for a remainder by a product of small moduli."""
        kind = self._choices.kind
        span = max((value.high for value in values), default=0) - min((value.low for value in values), default=0) + 1
        nodes = [self._nodes[index] for value in values for index, _ in value.terms if self._nodes[index].secret]
        if kind == "radix" or span <= self._choices.whole or not nodes:
            return None
        narrow = any(1 < value.span <= LARGEST_RESIDUE for value in values)
        if kind == "native-crt" and narrow and span > WIDEST_SHARED_TORUS:
            return None
        moduli = {constant_modulus(node) if isinstance(node, Call) else None for node in nodes}
        if len(moduli) == 1 and (modulus := moduli.pop()) and modulus >= span and (basis := basis_of(modulus, kind)):
            return basis
        if all(isinstance(node, Call) and not is_product(node) for node in nodes):
            return None
        return self._basis_for(span, max(map(self._products, values), key=len), recombined=False)


def is_product(call: Call) -> bool:
    return call.operation == "mul" or (call.operation == "pow" and not call.operands[1].terms)


def constant_modulus(call: Call) -> int | None:
    if call.operation != "mod" or call.operands[1].terms or call.operands[1].constant < 2:
        return None
    return call.operands[1].constant
