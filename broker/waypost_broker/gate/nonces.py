"""The nonces that this node has seen, for as long as their signatures are good."""

_MOST = 500_000
_PERIOD_SECONDS = 10


class SeenNonces:
    """It stops replayed reads too. A change is also stopped by its nonce in the database."""

    def __init__(self) -> None:
        self._by_period: dict[int, set[int]] = {}
        """Hashes, by when they were signed. A replay cannot change that."""
        self._count = 0

    def add(self, credential_id: str, nonce: str, created: int, oldest_good: float) -> bool:
        """False if it was there. Signatures from before `oldest_good` are refused anyway."""
        period, digest, periods = created // _PERIOD_SECONDS, hash((credential_id, nonce)), self._by_period
        if digest in periods.get(period, ()):
            return False
        if period not in periods or self._count >= _MOST:
            while periods and (self._count >= _MOST or (min(periods) + 1) * _PERIOD_SECONDS < oldest_good):
                self._count -= len(periods.pop(min(periods)))
        periods.setdefault(period, set()).add(digest)
        self._count += 1
        return True
