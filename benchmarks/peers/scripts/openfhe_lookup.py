"""Times OpenFHE's CKKS functional bootstrap on a random table, as `python openfhe_lookup.py BITS LOG_N`."""

import json
import random
import resource
import sys
import time
from importlib.metadata import version

import openfhe as fhe

bits, ring = int(sys.argv[1]), 2 ** int(sys.argv[2])
size, width, scale = 2**bits, 39 + bits, 32
modulus, budget, secret = 2**width, [3, 3], fhe.SPARSE_ENCAPSULATED
table = random.sample(range(size), size)
values = random.choices(range(size), k=ring)
series = fhe.GetHermiteTrigCoefficients(lambda x: table[x % size] - size // 2, size, 1, scale)
depth = fhe.CryptoContext.GetFBTDepth(budget, series, size, 1, secret)

settings = fhe.CCParamsCKKSRNS()
settings.SetSecretKeyDist(secret)
settings.SetSecurityLevel(fhe.HEStd_NotSet)
settings.SetScalingTechnique(fhe.FIXEDMANUAL)
settings.SetScalingModSize(width)
settings.SetFirstModSize(width)
settings.SetNumLargeDigits(3)
settings.SetRingDim(ring)
settings.SetBatchSize(ring // 2)
settings.SetMultiplicativeDepth(depth)
context = fhe.GenCryptoContext(settings)
for feature in (fhe.PKE, fhe.KEYSWITCH, fhe.LEVELEDSHE, fhe.ADVANCEDSHE, fhe.FHE):
    context.Enable(feature)

keys = context.KeyGen()
context.EvalFBTSetup(series, ring // 2, size, size, modulus, keys.publicKey, [0, 0], budget)
context.EvalBootstrapKeyGen(keys.secretKey, ring // 2)
context.EvalMultKeyGen(keys.secretKey)

rlwe = fhe.SchemeletRLWEMP
primes = rlwe.GetElementParams(keys.secretKey, depth)
encrypted = rlwe.EncryptCoeff(values, 2**60, size, keys.secretKey, primes)
rlwe.ModSwitch(encrypted, modulus, 2**60)
packed = rlwe.ConvertRLWEToCKKS(context, encrypted, keys.publicKey, modulus, ring // 2, depth)
start = time.process_time()
result = context.EvalFBT(packed, series, bits, rlwe.GetQPrime(keys.publicKey, 0), scale)
seconds = time.process_time() - start
got = rlwe.DecryptCoeff(rlwe.ConvertCKKSToRLWE(result, modulus), modulus, size, keys.secretKey, primes, ring // 2, ring)

found = {
    "peer": f"OpenFHE {'.'.join(version('openfhe').split('.')[:3])}",
    "seconds": seconds,
    "wrong": sum((y + size // 2 - table[x]) % size != 0 for x, y in zip(values, got, strict=True)),
    "peak_bytes": 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
}
print(json.dumps(found))
