"""A small OpenID Connect provider on loopback, which signs with another library than the broker's."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
from cryptography.hazmat.primitives.asymmetric import ec

AUDIENCE = "api://waypost"


class Provider:
    """Set `answer` to a status and a body to make it misbehave."""

    def __init__(self):
        self.keys, self.key_fetches, self.answer = {}, 0, None
        provider = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                status, body = provider._serve(self.path)
                self.send_response(status)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.issuer = f"http://127.0.0.1:{self._server.server_port}/realm"
        self.add_key("first")

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def add_key(self, key_id, key=None, algorithm="ES256"):
        self.keys[key_id] = (key or ec.generate_private_key(ec.SECP256R1()), algorithm)

    def token(self, sub="dana", *, kid="first", seconds=600, headers=None, **claims):
        """A claim that is None is left out."""
        usual = {"iss": self.issuer, "aud": AUDIENCE, "sub": sub, "exp": time.time() + seconds}
        body = {name: value for name, value in (usual | claims).items() if value is not None}
        key, algorithm = self.keys[kid]
        return jwt.api_jws.encode(json.dumps(body).encode(), key, algorithm, {"kid": kid, **(headers or {})})

    def _serve(self, path):
        self.key_fetches += path == "/keys"
        if self.answer:
            return self.answer
        if path == "/realm/.well-known/openid-configuration":
            document = {"issuer": self.issuer, "jwks_uri": self.issuer.replace("/realm", "/keys")}
        else:
            published = [
                jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), as_dict=True) | {"kid": key_id}
                for key_id, (key, algorithm) in self.keys.items()
            ]
            document = {
                "keys": [*published, {"kty": "oct", "k": "c2hhcmVk", "kid": "shared"}, {"kty": 7}, None]
            }
        return 200, json.dumps(document).encode()
