"""A process that costs attacks with malb/lattice-estimator.

It may run under SageMath's own Python, so it imports nothing of Lathe. Its argument, if any, is the estimator's
checkout. It writes one JSON line to describe the estimator, then one for each request that it reads.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib
import importlib.util
import json
import math
import os
import queue
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

FUNCTIONS = {"usvp": "primal_usvp", "bdd": "primal_bdd", "dual": "dual", "dual_hybrid": "dual_hybrid"}


def import_sage() -> Any:
    """SageMath's `sage.all`, or the part of passagemath that can stand in for it."""
    try:
        return importlib.import_module("sage.all")
    except ImportError:
        sage = importlib.import_module("sage.all__sagemath_symbolics")
        vars(sage).setdefault("line", None)  # The estimator imports it, for plots only.
        sys.modules["sage.all"] = sage
        return sage


def speed_up(sage: Any, estimator: Any) -> None:
    """Spares the estimator symbolic arithmetic, repeated work and the text of logs that nobody reads.

    Costs move by less than 0.001 bit. A version of the estimator that lacks these names is merely slower.
    """
    with contextlib.suppress(AttributeError):
        for module in (estimator.lwe_dual, estimator.reduction):
            module.pi, module.e = sage.RR(module.pi), sage.RR(module.e)
        for owner, name in ((estimator.reduction.ReductionCost, "_delta"), (estimator.reduction.Kyber, "d4f")):
            setattr(owner, name, staticmethod(functools.cache(getattr(owner, name))))
        estimator.cost.Cost.__repr__ = object.__repr__
        shorten_babai(estimator.lwe_primal)


def shorten_babai(primal: Any) -> None:
    """Makes the time of the `bdd` attack nearly independent of the dimension.

    Babai's rounding surely succeeds along a Gram-Schmidt vector that is over twice as long as the error. The norms of
    the GSA shape fall, so only the last few count, and the others need not be computed.
    """
    import numpy as np  # Sage brings it.

    slow_shape, slow_babai, normalize = primal.GSA, primal.prob_babai, primal.simulator_normalize

    def shape(d: int, n: int, q: Any, beta: int, xi: Any = 1, tau: Any = 1, dual: bool = False) -> Any:
        if tau or d <= 4096:
            return slow_shape(d, n, q, beta, xi, tau, dual)
        log2_volume = float(primal.log(q, 2)) * int(d - n) + math.log2(xi) * int(n)
        log2_norms = (int(d) - 1 - 2 * np.arange(int(d))) * math.log2(primal.deltaf(beta)) + log2_volume / int(d)
        return np.exp2(np.minimum(2 * log2_norms, 1000))

    def babai(squares: Any, norm: Any) -> Any:
        if not isinstance(squares, np.ndarray):
            return slow_babai(squares, norm)
        from scipy.special import betainc

        short = squares[squares < float(2 * norm) ** 2] / float(2 * norm) ** 2
        return primal.RR(np.prod(1 - betainc((len(squares) - 1) / 2, 0.5, 1 - short)))

    primal.GSA, primal.prob_babai = shape, babai
    primal.simulator_normalize = lambda name: shape if normalize(name) is slow_shape else normalize(name)


def describe(estimator: Any) -> dict[str, str]:
    """Which estimator this is. The digest also tells apart edited checkouts, and copies without a history."""
    package = Path(estimator.__file__).parent
    commit = "unknown"
    if (package.parent / ".git").exists():
        with contextlib.suppress(OSError, subprocess.CalledProcessError):
            commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=package, text=True).strip()
    sources = b"".join(path.read_bytes() for path in sorted(package.glob("*.py")))
    return {
        "commit": commit,
        "source_sha256": hashlib.sha256(sources).hexdigest(),
        "cost_model": type(estimator.conf.red_cost_model).__name__,
        "shape_model": estimator.conf.red_shape_model.__name__,
    }


def guessing_blocks(estimator: Any, length: int) -> Any:
    """The dual hybrid attack, where one of `length` + 1 guesses removes a whole block (Lee et al., §3.1)."""
    plain = type(estimator.LWE.dual_hybrid)

    def cost(attack: Any, *arguments: Any, **named: Any) -> Any:
        found = plain.cost(*arguments, **named)
        each = attack.T_fftf(found["t"], found["p"]) + attack.T_tablef(found["N"])
        found["rop"] = min(found["rop"], found["red"] + each * (length + 1) ** (found["zeta"] / length))
        return found

    return type("BlockHybrid", (plain,), {"cost": cost})()


def modulus(bits: float) -> Any:
    """Returns the modulus 2^bits. Past 2^64 it is a real number, which is exact too, since passagemath cannot compare
    logarithms of larger integers.
    """
    return round(2**bits) if bits <= 64 else import_sage().RR(2) ** bits


def cost(estimator: Any, request: dict[str, Any]) -> float | str:
    """log2 of the operations that one attack takes, or "inf" if its search finds nothing."""
    distributions = estimator.ND
    if request["tuniform_bound_log2"] is None:
        noise = distributions.DiscreteGaussian(2.0 ** (request["log2_modulus"] + request["log2_std"]))
    else:
        noise = distributions.TUniform(request["tuniform_bound_log2"])
    attack, n, length = getattr(estimator.LWE, FUNCTIONS[request["attack"]]), request["dimension"], request["block"]
    if length == 1:
        secret = distributions.Uniform(0 if request["secret"] == "binary" else -1, 1)
    else:
        secret = distributions.SparseBinary(n // (length + 1), n)
        if request["attack"] == "dual_hybrid":
            attack = guessing_blocks(estimator, length)
    problem = estimator.LWE.Parameters(n=n, q=modulus(request["log2_modulus"]), Xs=secret, Xe=noise)
    bits = math.log2(float(attack(problem)["rop"]))
    return bits if math.isfinite(bits) else "inf"


def listen(requests: queue.SimpleQueue[str]) -> None:
    """Forwards requests, and ends the process, even in mid-attack, once its parent is gone."""
    for line in sys.stdin:
        requests.put(line)
    os._exit(0)


def main() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever Sage or the estimator prints stays out of the replies.

    def reply(**fields: object) -> None:
        print(json.dumps(fields), file=replies, flush=True)

    requests: queue.SimpleQueue[str] = queue.SimpleQueue()
    threading.Thread(target=listen, args=(requests,), daemon=True).start()
    sys.dont_write_bytecode = True
    sys.path[:0] = sys.argv[1:]
    missing = [] if importlib.util.find_spec("estimator") else ["estimator"]
    try:
        sage = import_sage()
    except ImportError:
        missing.append("sage")
    if missing:
        reply(missing=missing)
    else:
        estimator = importlib.import_module("estimator")
        speed_up(sage, estimator)
        reply(estimator=describe(estimator))
    while True:
        request = json.loads(requests.get())
        try:
            reply(cost=cost(estimator, request))
        except Exception as error:
            reply(cost="error", detail=f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    try:
        main()
    except BaseException:  # An orderly exit would wait for the thread that holds standard input.
        sys.excepthook(*sys.exc_info())
        os._exit(1)
