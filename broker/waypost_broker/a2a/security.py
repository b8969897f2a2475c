"""The ways to authenticate that a card declares, in the JSON of both versions."""

from typing import Any, NamedTuple

from waypost_broker.config import Config
from waypost_broker.gate.paths import SERVER_METADATA_PATH, TOKEN_PATH
from waypost_broker.jwts.key_sets import discovery_url


class Scheme(NamedTuple):
    member: str
    """Its field in 1.0's SecurityScheme."""
    legacy_type: str
    fields: dict[str, Any]
    needs: str = "agent"
    """The role or scope to list with it. A card has no empty field."""

    @property
    def current(self) -> dict[str, Any]:
        return {self.member: self.fields}

    @property
    def both(self) -> dict[str, Any]:
        return {**self.current, "type": self.legacy_type, **self.fields}


def schemes(config: Config, url: str, tenant: str) -> dict[str, Scheme]:
    """Any one of them is enough."""
    bearer = {"scheme": "Bearer", "description": "A token from an administrator: `waypost tokens create`."}
    grant = {"tokenUrl": url + TOKEN_PATH, "scopes": {"*": "Every scope that the client's agent holds."}}
    oauth = {"flows": {"clientCredentials": grant}, "oauth2MetadataUrl": url + SERVER_METADATA_PATH}
    offered = {
        "bearer": Scheme("httpAuthSecurityScheme", "http", bearer),
        "oauth2": Scheme("oauth2SecurityScheme", "oauth2", oauth, "*"),
    }
    for name, provider in config.identity.providers.items():
        if provider.tenant == tenant and not provider.jwks_url:
            where = {"openIdConnectUrl": discovery_url(provider)}
            offered[f"oidc-{name}"] = Scheme("openIdConnectSecurityScheme", "openIdConnect", where, "openid")
    if config.server.tls and config.server.tls.client_ca_file:
        described = {"description": "A client certificate that names a registered agent."}
        offered["mtls"] = Scheme("mtlsSecurityScheme", "mutualTLS", described)
    return offered
