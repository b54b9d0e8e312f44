from typing import Any

from rest_framework.authentication import TokenAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from planner.store.accounts import find_token


class HashedTokenAuthentication(TokenAuthentication):
    def authenticate(self, request: Request) -> Any:
        # Prometheus says Bearer unless it is told otherwise.
        self.keyword = "Bearer" if request.headers.get("Authorization", "").startswith("Bearer ") else "Token"
        return super().authenticate(request)

    def authenticate_credentials(self, key: str) -> tuple[Any, Any]:
        token = find_token(key)
        if token is None:
            raise AuthenticationFailed("This token is not valid.")
        return token.user, token
