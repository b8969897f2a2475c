import random

from waypost_broker.gate import nonces

MAX_AGE = 300


def test_a_nonce_is_known_while_its_signature_is_good_and_then_forgotten():
    seen, chance, sent = nonces.SeenNonces(), random.Random(1), []
    for now in range(10_000, 13_000):
        sent.append(("key", f"nonce-{now}", now + chance.randint(-MAX_AGE, MAX_AGE)))
        assert seen.add(*sent[-1], now - MAX_AGE)
        good = [request for request in sent[-2 * MAX_AGE - 1 :] if request[2] >= now - MAX_AGE]
        assert not seen.add(*min(good, key=lambda request: request[2]), now - MAX_AGE)
    assert seen._count < 2 * MAX_AGE
    assert seen.add("another key", *sent[-1][1:], now - MAX_AGE)


def test_past_the_limit_the_oldest_are_forgotten(monkeypatch):
    monkeypatch.setattr(nonces, "_MOST", 50)
    seen = nonces.SeenNonces()
    assert all(seen.add("key", str(second), second, 0) for second in range(200))
    assert seen._count <= 50
    assert not seen.add("key", "199", 199, 0)
    assert seen.add("key", "0", 0, 0)
