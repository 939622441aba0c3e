"""Where requests go, which key goes with them, and keeping that key out of everything we write."""

import os
import re
from base64 import b64encode
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from harness.core.errors import InputError
from harness.core.hashing import short_digest
from harness.core.settings import ModelSettings

OPENAI = "https://api.openai.com/v1"
_SECRET_PARAMETER = re.compile(r"key|token|secret|sig|code|auth|pass", re.IGNORECASE)
_HARMLESS_HEADERS = ("accept", "content-type", "user-agent")
_SHORTEST_SECRET = 6  # "x" or "EMPTY" is a placeholder, and blanking it would garble ordinary text


class Endpoint:
    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        try:
            url = urlsplit((settings.base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI).strip())
            valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise InputError("The server's address must look like http://localhost:8000/v1. Check --base-url.")
        self.host = url.netloc.rpartition("@")[2]
        self.url = f"{url.scheme}://{self.host}{url.path.rstrip('/').removesuffix('/chat/completions')}"
        self.query = dict(parse_qsl(url.query))
        self.login = f"{unquote(url.username)}:{unquote(url.password or '')}" if url.username else None
        # A server named with --base-url never gets OPENAI_API_KEY unasked.
        self.key_name = settings.api_key_env or (None if settings.base_url else "OPENAI_API_KEY")
        self.key = os.environ.get(self.key_name or "", "").strip()
        secrets = [self.key, *(self.login or "").split(":", 1), self._basic_login(), *self._secret_query().values()]
        secrets += [part for part in url.path.split("/") if len(part) >= 24]
        long_enough = sorted({secret for secret in secrets if len(secret) >= _SHORTEST_SECRET}, key=len, reverse=True)
        self._secrets = [re.compile("".join(map(_however_escaped, secret))) for secret in long_enough]

    @property
    def identity(self) -> str:
        """A gateway may keep a token in its path, so only the host is readable."""
        public = {name: value for name, value in self.query.items() if name not in self._secret_query()}
        return f"{self.host}#{short_digest(self.url, public)}"

    def redact(self, text: str) -> str:
        for secret in self._secrets:
            text = secret.sub("[redacted]", text)
        return text

    @cached_property
    def connection(self) -> tuple[Any, dict[str, Any]]:
        """A client, and the headers for each request."""
        self._check_key()
        import openai

        from harness.backends.api.deadline import limit_body, start_clock

        # Retries are ours, so that they are counted, shown and paced.
        client = openai.OpenAI(
            api_key=self.key or "unused",
            base_url=self.url,
            default_query=self.query,
            max_retries=0,
            http_client=openai.DefaultHttpxClient(event_hooks={"request": [start_clock], "response": [limit_body]}),
        )
        headers: dict[str, Any] = {}
        if self.settings.base_url:  # the SDK adds headers from OPENAI_* variables, which are not for this server
            headers = {name: openai.omit for name in client.default_headers if name.lower() not in _HARMLESS_HEADERS}
        login = f"Basic {self._basic_login()}" if self.login else openai.omit
        names = {"Authorization", *(name for name in client.default_headers if name.lower() == "authorization")}
        return client, headers | dict.fromkeys(names, f"Bearer {self.key}" if self.key else login)

    def _check_key(self) -> None:
        if self.settings.api_key_env and not self.key:
            # The value is not repeated: it may be a key pasted by mistake.
            raise InputError("--api-key-env must name an environment variable that is set and holds the key.")
        if not self.key and self.url == OPENAI and not self.settings.base_url:
            raise InputError("Set OPENAI_API_KEY, or name another server with --base-url.")
        if not re.fullmatch(r"[!-~]*", self.key):
            raise InputError(f"{self.key_name} holds a space or a special character, which no key has. Copy it again.")

    def _basic_login(self) -> str:
        return b64encode(self.login.encode()).decode() if self.login else ""

    def _secret_query(self) -> dict[str, str]:
        return {name: value for name, value in self.query.items() if _SECRET_PARAMETER.search(name)}


def _however_escaped(character: str) -> str:
    """A pattern for one character as HTML, a URL or JSON may write it, once or twice over."""
    code, in_url = ord(character), "".join(f"%(?:25)?{byte:02x}" for byte in character.encode())
    names = "" if character.isalnum() else "|[a-z]{2,8}"
    escapes = rf"&(?:amp;)?(?:#0*{code}|#x0*{code:x}{names});|{in_url}|\\{{1,2}}u{code:04x}"
    slashes = "" if character.isalnum() else r"\\{0,3}"
    return f"(?:(?i:{escapes})|{slashes}{re.escape(character)})"
