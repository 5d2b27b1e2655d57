"""Circuits built gate by gate: random ones, and arithmetic whose meaning Python knows."""

from lathe.compiler.frontends.circuits import FALSE, TRUE, Builder, Bus, Circuit


def circuit_of(inputs, build, signed=False):
    """`build` takes a builder and the bits of each input, and returns those of `out`."""
    builder = Builder(sum(inputs.values()))
    literals = iter(builder.inputs)
    bits = build(builder, *([next(literals) for _ in range(width)] for width in inputs.values()))
    ports = {name: Bus(width, signed) for name, width in inputs.items()}
    return Circuit("test", ports, {"out": Bus(len(bits), signed)}, {"as written": builder.finish(bits)})


def added(builder, a, b, width, carry=FALSE):
    bits = []
    for x, y in zip([*a, *[FALSE] * width][:width], [*b, *[FALSE] * width], strict=False):
        bits.append(builder.parity([x, y, carry]))
        carry = builder.or_(builder.and_(x, y), builder.and_(builder.xor(x, y), carry))
    return bits


def subtracted(builder, a, b, width):
    return added(builder, a, [bit ^ 1 for bit in [*b, *[FALSE] * width]], width, TRUE)


def summed(builder, numbers, width):
    half = len(numbers) // 2
    if not half:
        return numbers[0]
    return added(builder, summed(builder, numbers[:half], width), summed(builder, numbers[half:], width), width)


def multiplied(builder, a, b, width):
    total = []
    for place, bit in enumerate(b):
        total = added(builder, total, [FALSE] * place + [builder.and_(bit, each) for each in a], width)
    return total


def tabulated(builder, bits, table):
    """A tree of multiplexers."""
    if not bits:
        return TRUE if table[0] else FALSE
    return builder.mux(bits[0], *(tabulated(builder, bits[1:], table[start::2]) for start in (0, 1)))


def random_circuit(chance, inputs, steps):
    """Gates, multiplexers and arithmetic on any earlier bits, so sums overlap, repeat terms and feed each other."""

    def build(builder, bits):
        known = [FALSE, *bits]

        def some(count):
            return [chance.choice(known[-chance.choice((6, 20, 1000)) :]) ^ chance.randrange(2) for _ in range(count)]

        for _ in range(steps):
            kind, width = chance.randrange(14), chance.randint(2, 7)
            if kind < 7:
                known.append((builder.and_ if kind < 4 else builder.xor)(*some(2)))
            elif kind < 10:
                known.append(builder.mux(*some(3)))
            elif kind < 12:
                numbers = [some(chance.randint(1, width)) for _ in range(chance.randint(2, 9))]
                known += summed(builder, numbers, width)[chance.choice((0, 0, 2)) :]
            else:
                known += (subtracted if kind == 12 else multiplied)(builder, some(width), some(width - 1), width)
        return known[-4:] + some(8)

    return circuit_of({"x": inputs}, build, signed=chance.random() < 0.5)
