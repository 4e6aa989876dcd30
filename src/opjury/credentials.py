"""Keeps a config's passwords and tokens out of all that opjury writes.

Settings hold a mask in their place. The real text is in a variable of this process, which its jobs inherit, on a
cluster too. Only the installer and the library that it is meant for get it back.
"""

import base64
import json
import os
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

MASK = "****"
VARIABLE = "OPJURY_CREDENTIALS"
# A shorter secret may well be a word or a part of one.
DISTINCT_LENGTH = 8
_MIN_TOKEN_LENGTH = 16
# Text of this length may have been cut in the middle of a secret, of which a piece this long says too much.
_CUT_LENGTH, _MIN_PIECE = 200, 4

# The second form is for a password in which `/`, `?` or `#` is not escaped. It leaves a port and an image's digest.
_USERINFO = re.compile(r"(?<=://)(?:[^\s/?#]+|[^\s/:@\[]*:(?!\d*/)\S+)(?=@(?!sha256:))")
_TYPED_USERINFO = re.compile(r"(?<=://)[^\s/:@\[]*:(?!\d*/)[^/@]*\s[^/@]*(?=@)")  # a config's may have a space
_PAIR = re.compile(r"(?<![^?&;,\s])([\w.-]+)=(?!=)([^\s&;,#]+)")
_TOKEN = re.compile(
    r"\b(?:gh[pousr]_|github_pat_|hf_|glpat-|sk-|xox[a-z]-|pypi-|eyJ|AKIA|ASIA)(?=[\w-]*[A-Z])[\w-]{16,}(?:\.[\w-]{16,})*"
)
_SECRET_NAME = re.compile(
    r"(?:token|secret|passw(?:or)?d|passphrase|credentials?|(?:api|access|private|licen[cs]e)key)(?:_|$)"
    r"|(?:^|_)(?:key|key_id|pass|pwd?|pat|auth|authorization|cookie|sig|signature|jwt)$"
)
_PLACE_NAME = re.compile(r"_(?:file|path|dir)$")
_NO_SECRET = re.compile(r"\d{0,3}|true|false|yes|no|on|off|none|\*+|(?:[^:]*:)?\$\{\w+\}", re.IGNORECASE)
# Under any name: a header's value, a proxy's login, or a long run of letters and digits.
_SECRET_VALUE = re.compile(
    r"(?:Bearer|Basic) \S{8,}|[^\s/:@]+:(?!//)\S+@\S+|[\w-]*(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{24,}[\w=-]*", re.IGNORECASE
)


class _Held(NamedTuple):
    """The real `text` of a masked setting, and the `secrets` in it."""

    text: str
    secrets: list[str]


def _held() -> dict[str, _Held]:
    return {key: _Held(*each) for key, each in json.loads(os.environ.get(VARIABLE, "{}")).items()}


def _hold(key: str, text: str, secrets: list[str]) -> None:
    os.environ[VARIABLE] = json.dumps(_held() | {key: _Held(text, secrets)})


def _is_secret(name: str, value: str) -> bool:
    """Tell from its name and value whether a variable or a query parameter is a credential."""
    words = re.sub(r"[.-]", "_", name.lower())
    return bool(_SECRET_NAME.search(words) and not _PLACE_NAME.search(words) and not _NO_SECRET.fullmatch(value))


def _secrets_of_login(login: str) -> list[str]:
    """List a login's secrets: its Basic header, its password, and its user's name only if that is a token."""
    user, _, password = login.partition(":")
    header = base64.b64encode(f"{unquote(user)}:{unquote(password)}".encode()).decode()
    is_token = not password or len(user) >= _MIN_TOKEN_LENGTH
    return [header, password, user if is_token else ""]


def _split(text: str) -> tuple[str, list[str]]:
    """Return `text` with a mask for each credential in it, and the secrets that they stand for."""
    secrets: list[str] = []

    def login(found: re.Match[str]) -> str:
        over_ssh = found.string[: found.start()].endswith("ssh://") and ":" not in found[0]
        if over_ssh or _NO_SECRET.fullmatch(found[0]):
            return found[0]
        secrets.extend(_secrets_of_login(found[0]))
        return MASK

    def pair(found: re.Match[str]) -> str:
        if not _is_secret(found[1], found[2]):
            return found[0]
        secrets.append(found[2])
        return f"{found[1]}={MASK}"

    def token(found: re.Match[str]) -> str:
        secrets.append(found[0])
        return MASK

    for pattern, mask in ((_TYPED_USERINFO, login), (_USERINFO, login), (_PAIR, pair), (_TOKEN, token)):
        text = pattern.sub(mask, text)
    return text, secrets


def masked(text: str) -> str:
    """Return a requirement or an address without its credentials."""
    return _split(text)[0]


def _withhold_text(value: Any) -> Any:
    """Mask the credentials in every string of a config value, and hold the real text."""
    if isinstance(value, Mapping):
        return {key: _withhold_text(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_withhold_text, value))
    if not isinstance(value, str):
        return value
    for name in re.findall(r"\$\{(\w+)\}", value):  # uv fills these in, and may then quote them
        if _is_secret(name, os.environ.get(name, "")):
            _hold(f"${name}", "", [os.environ[name]])
    shown, secrets = _split(value)
    if secrets:
        _hold(shown, value, secrets)
    return shown


def _withhold_variable(library: str, name: str, value: Any) -> Any:
    """Mask a library's environment variable if it is or has a credential, and hold the real value."""
    text = str(value)
    shown, secrets = _split(text)
    if _is_secret(name, text) or _SECRET_VALUE.fullmatch(text):
        shown, secrets = MASK, [*secrets, text, *text.splitlines()]
        secrets += re.findall(r"^(?:Bearer|Basic) (.*)|$", text)[:1] + re.findall(r"^[^/:]+:([^/].*)@", text)
    if not secrets:
        return value
    _hold(f"{library} {name}", text, secrets)
    return shown


def withhold(library: str, entry: Any) -> Any:
    """Return a library's config entry with its credentials masked, and hold them for `revealed`."""
    if not (isinstance(entry, Mapping) and isinstance(entry.get("environment"), Mapping)):
        return _withhold_text(entry)
    variables = {name: _withhold_variable(library, str(name), each) for name, each in entry["environment"].items()}
    return _withhold_text({**entry, "environment": {}}) | {"environment": variables}


def revealed(text: str) -> str:
    """Return a requirement or an index as the config has it.

    Only the whole text counts, so that stored results cannot send a password to another host. If no config has given
    it, the login is left out, and uv looks in ~/.netrc.
    """
    held = _held().get(text) if MASK in text else None
    return held.text if held else text.replace(f"://{MASK}@", "://")


def revealed_variables(variables: Mapping[str, str], *libraries: str) -> dict[str, str]:
    """Return the real values of those that are masked, where the config of one of `libraries` has given them."""
    held = _held()
    return {
        name: held[f"{library} {name}"].text
        for library in reversed(libraries)
        for name, value in variables.items()
        if MASK in value and f"{library} {name}" in held
    }


def _spellings(secret: str) -> Iterator[str]:
    """Yield the forms in which a secret may be quoted: as it is, in a URL, in Python and in JSON."""
    plain = unquote(secret)
    yield from (secret, plain, quote(plain, safe=""), repr(secret)[1:-1], json.dumps(secret)[1:-1])


@lru_cache(maxsize=1)
def _all_spellings(held: str) -> list[str]:
    """List the spellings of all held secrets. The longest come first, since one may hold another."""
    secrets = {secret for _, secrets in json.loads(held).values() for secret in secrets if secret.strip()}
    secrets |= {held} if secrets else set()  # the variable itself, in which each is quoted once more
    return sorted({spelling for secret in secrets for spelling in _spellings(secret)}, key=len, reverse=True)


def _without_pieces(text: str, secret: str) -> str:
    """Mask the part of a secret at which `text` was cut off, at either end."""
    for length in range(len(secret) - 1, _MIN_PIECE - 1, -1):
        if text.endswith(secret[:length]):
            text = text[:-length] + MASK
        if text.startswith(secret[-length:]):
            text = MASK + text[length:]
    return text


def without_secrets(text: str, shortest: int = 1) -> str:
    """Mask the secrets that are held, wherever a library or a tool has quoted them."""
    may_be_cut = len(text) >= _CUT_LENGTH
    for secret in _all_spellings(os.environ.get(VARIABLE, "{}")):
        if len(secret) >= DISTINCT_LENGTH:
            text = text.replace(secret, MASK)
            text = _without_pieces(text, secret) if may_be_cut else text
        elif len(secret) >= shortest:
            text = re.sub(rf"(?<![a-zA-Z\d]){re.escape(secret)}(?![a-zA-Z\d])", MASK, text)
    return text


def scrubbed(text: str) -> str:
    """Return a message without the secrets that are held, and without the login of any address."""
    return _USERINFO.sub(MASK, without_secrets(text))
