"""OR on a single neuron, and a full adder (three bits in; carry and sum out) on a 3-3-2 network."""

from itertools import product

import sinn

pairs = list(product([0, 1], repeat=2))
either = sinn.Network([2, 1], loss="binary_cross_entropy").fit(pairs, [a | b for a, b in pairs], learning_rate=0.1)
print("OR:", either.predict(pairs).tolist())

triples = list(product([0, 1], repeat=3))
adder = sinn.Network([3, 3, 2], activation="sigmoid", loss="binary_cross_entropy")
adder.fit(triples, [divmod(sum(bits), 2) for bits in triples], epochs=10_000, learning_rate=0.05, target_error=0.01)
for bits, (carry, digit) in zip(triples, adder.predict(triples), strict=True):
    print(" + ".join(map(str, bits)), f"= {carry}{digit}")
print(adder.summary())
