"""A token whose balances are stored between runs, gain two functions, and move to new keys.

python benchmarks/state.py [--transfers 100]
"""

import argparse
import runpy
import time
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import lathe

APPLICATIONS = Path(__file__).resolve().parents[2] / "shared" / "workloads" / "applications.py"
MOST = 2**64 - 1


def through_a_file(held: lathe.Ciphertexts) -> tuple[lathe.Ciphertexts, int]:
    with TemporaryDirectory() as folder:
        held.save(path := Path(folder) / "stored")
        return lathe.load(path), path.stat().st_size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--transfers", type=int, default=100)
    count, sources, chance = parser.parse_args().transfers, runpy.run_path(str(APPLICATIONS)), Random(0)
    transfer = lathe.compile(sources["transfer"], reusable=True)
    keys, plain = transfer.keygen(), [MOST // 2, 999]
    stored, start = [transfer.encrypt(keys, sender=each) for each in plain], time.process_time()
    for _ in range(count):
        payer, amount = chance.randrange(2), chance.randrange(2**62)
        given = {
            "sender": stored[payer],
            "receiver": stored[1 - payer],
            "amount": transfer.encrypt(keys, amount=amount),
        }
        result = transfer.compress(keys.evaluation, transfer.evaluate(keys.evaluation, threads=1, **given), threads=1)
        (stored[payer], size), (stored[1 - payer], _) = (
            through_a_file(result[name]) for name in ("sender", "receiver")
        )
        moved = amount * (plain[payer] >= amount)
        plain[payer], plain[1 - payer] = plain[payer] - moved, plain[1 - payer] + moved
        assert [transfer.decrypt(keys, each) for each in stored] == plain
    print(f"{count} transfers on their own results: right, {(time.process_time() - start) / count:.2f} s of CPU each")
    print(f"a stored balance: {size:,} bytes; whole, {transfer.report.result_bytes // 2:,}")
    later = {name: lathe.compile(sources[name], compatible_with=transfer.client) for name in ("rich", "interest")}
    new = transfer.keygen()
    rekeying = transfer.rekey(keys, new)
    for when, under, held in (
        ("before", keys, stored),
        ("after", new, [transfer.move(rekeying, each) for each in stored]),
    ):
        for name, program in later.items():
            found = [program.decrypt(under, program.evaluate(under.evaluation, each, threads=1)) for each in held]
            assert found == list(map(sources[name], plain))
            print(f"{name}, {when} the rekey: right, {program.report.blind_rotations} blind rotations")


if __name__ == "__main__":
    main()
