"""Asks Docker's engine what it is and has, and builds images in it. Workers are started by `docker run`."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from opjury.errors import OpjuryError

if TYPE_CHECKING:
    from docker import DockerClient


class BuildFailed(Exception):
    """An image could not be built. The message is the build's log."""


@contextmanager
def _client() -> Iterator["DockerClient"]:
    """Connect to the engine that the `docker` command uses: that of DOCKER_HOST, or else of the current context."""
    import docker  # most jobs never need it

    # The SDK would fall back to the default engine, where the command refuses to.
    context = os.environ.get("DOCKER_CONTEXT")
    if not os.environ.get("DOCKER_HOST") and docker.ContextAPI.get_context(context) is None:
        raise OpjuryError("Docker's current context was not found. Choose one with `docker context use`.")
    try:
        with closing(docker.from_env()) as client:
            yield client
    except (docker.errors.DockerException, OSError) as error:
        raise OpjuryError(f"Docker's engine cannot be used. Does `docker info` work?\n{error}") from error


def image_id(tag: str) -> str | None:
    """Return the image's digest, or None if the engine has no such image."""
    from docker.errors import ImageNotFound

    with _client() as client:
        try:
            return client.images.get(tag).id
        except ImageNotFound:
            return None


def build_image(context: Path, tag: str, arguments: dict[str, str]) -> str:
    """Build the Dockerfile in `context`, off the network, and return the image's digest."""
    from docker.errors import APIError, BuildError

    with _client() as client:
        try:
            image, _ = client.images.build(
                path=str(context), tag=tag, buildargs=arguments, network_mode="none", rm=True, forcerm=True
            )
        except BuildError as error:
            raise BuildFailed("".join(each.get("stream", "") for each in error.build_log) + str(error)) from error
        except APIError as error:
            raise BuildFailed(str(error)) from error
    return image.id


@cache
def user_options() -> list[str]:
    """Return the options of `docker run` that make a container's user the owner of this user's files."""
    with _client() as client:
        features = {option.split(",")[0] for option in client.info().get("SecurityOptions") or ()}
    if "name=rootless" in features:  # its root is this user, and every other id is a subordinate one
        return ["--user=0:0"]
    user = f"--user={os.getuid()}:{os.getgid()}"
    # Under `userns-remap`, no id of the container's own namespace is this user.
    return ["--userns=host", user] if "name=userns" in features else [user]
