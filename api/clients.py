"""Makes a client file from a program, and judges one.

The security of a client's keys follows from its parameters, so it is derived as a program's is. The failure probability
follows from the operations, which the file does not have, so the file can only state it.
"""

from collections.abc import Iterator
from math import ceil
from typing import Literal

from pydantic import Field

from lathe.compiler.graph.assumptions import inputs_of_assumptions
from lathe.compiler.program.client import ClientProgram, Signature, Stated
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.program.ports import ProgramPorts
from lathe.display import Displayed, Section, Table
from lathe.optimizer.goal import Goal
from lathe.optimizer.method import BLOCK_ASSUMPTION
from lathe.optimizer.quantities import format_bytes, format_probability
from lathe.optimizer.verdict import (
    AnyParameters,
    Estimator,
    KeyRating,
    PassMark,
    Verdict,
    insecurities,
    oversizes,
    problems,
    rated,
    rated_live,
    unmet_settings,
    unproven,
)


def client_of(program: CompiledProgram) -> ClientProgram:
    """Returns the ports and parameters of a program. It states the goal in place of the exact failure probability,
    which depends on the weights."""
    from lathe.compiler.schemes import scheme_of

    _refuse_assumptions(program)
    goal = program.requirements
    figures = scheme_of(program).assess(program, program.goal)

    def stated(derived: float) -> float:
        return goal.log2_p_fail if derived <= goal.log2_p_fail else ceil(derived)

    failures = {name: stated(getattr(figures, name)) for name in ("log2_p_fail", "log2_p_fail_per_bootstrap")}
    return _client(program, program.ports, Stated(security=goal.security, **failures))


def _client(program: CompiledProgram, ports: ProgramPorts, stated: Stated) -> ClientProgram:
    """Keeps only those ports. What crosses between stages would tell of the operations."""
    fields = {name: getattr(program, name) for name in Signature.model_fields}
    fields["inputs"] = {name: each for name, each in program.inputs.items() if name in ports.inputs or not each.secret}
    fields["stages"] = [_client(*pair, stated) for pair in zip(program.stages, program.stage_ports, strict=True)]
    return ClientProgram(**fields, ports=ports, stated=stated)


def _refuse_assumptions(program: CompiledProgram) -> None:
    """Only the client could check an assumption about a secret, and to do so it would need the operations."""
    if graph := program.assumptions:
        for assumption, names in inputs_of_assumptions(graph).items():
            if secret := sorted(name for name in names if program.inputs[name].secret):
                raise graph.error(
                    graph.source(assumption),
                    f"a client file has no operations, so it cannot check this assumption about {secret[0]}\n"
                    "Declare narrower inputs, or use np.clip, or give clients the whole program.",
                )


class ClientAudit(Displayed, Verdict):
    """What can be judged of a client file."""

    scheme: Literal["tfhe", "bgv", "mixed"]
    security_bits: float | None
    security_assumptions: tuple[str, ...]
    keys: dict[str, KeyRating]
    log2_p_fail: None = None
    """It cannot be derived."""
    stated_log2_p_fail: float
    """Of a run or of one bootstrap, as the goal counts. It is held to the goal, and is not verified."""
    evaluation_key_bytes: int
    stored_key_bytes: int
    parameters: AnyParameters
    parameter_sets: tuple[AnyParameters, ...]
    subject: str = Field("Audit", exclude=True)
    """What was checked, for the title of its table."""

    def sections(self) -> Iterator[Section]:
        from lathe.optimizer.tables.audits import security_cell, set_tables, verdict_lines

        stated = f"{format_probability(self.stated_log2_p_fail)}, as the file states it; not verified"
        rows = [
            ("security", security_cell(self.security_bits, self.goal)),
            ("failure probability", f"{stated} (goal 2^{self.goal.log2_p_fail:g})"),
            ("evaluation keys", format_bytes(self.evaluation_key_bytes)),
        ]
        yield Table(self.subject, rows)
        yield from set_tables(self.parameter_sets, self.keys, self.live)
        yield from verdict_lines(self)


def stated_failure(client: ClientProgram, goal: Goal) -> float:
    return client.stated.log2_p_fail_per_bootstrap if goal.per_bootstrap else client.stated.log2_p_fail


def _ciphertext_bytes(client: ClientProgram) -> int:
    if ring := client.ring_parameters:
        return 16 * len(ring.plaintext_primes) * len(ring.primes) * ring.ring_size
    return max(8 * (dimension + 1) for dimension in client.keys.dimensions.values())


def audit_client(client: ClientProgram, goal: Goal, estimator: Estimator | None = None) -> ClientAudit:
    sets, failure = client.sets, stated_failure(client, goal)
    keys, live = rated_live(problems(*sets), estimator) if estimator else (rated(problems(*sets)), None)
    largest = max(map(_ciphertext_bytes, client.stages or [client]))
    reasons = [*unproven(*sets), *insecurities(keys, goal.security)]
    reasons += oversizes(client.keys.expanded_bytes, largest, goal)
    if failure > goal.log2_p_fail:
        reasons.append(f"it states a failure probability of {format_probability(failure)}, over 2^{goal.log2_p_fail:g}")
    reasons += unmet_settings(sets, goal)
    return ClientAudit(
        ok=not reasons,
        reasons=reasons,
        goal=PassMark.of(goal),
        live=live,
        warnings=(
            "the failure probability is only what the file states: a client file has no operations from which to "
            "compute it",
        ),
        scheme=client.scheme,
        security_bits=min((key.security_bits for key in keys.values()), default=None),
        security_assumptions=(BLOCK_ASSUMPTION,)
        * any(each.method.shared for stage in (client, *client.stages) for each in stage.parameter_sets),
        keys=keys,
        stated_log2_p_fail=failure,
        evaluation_key_bytes=client.keys.expanded_bytes,
        stored_key_bytes=client.keys.stored_bytes,
        parameters=sets[0],
        parameter_sets=sets,
    )
