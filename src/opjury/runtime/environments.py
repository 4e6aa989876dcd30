"""Says what each library runs in: a virtual environment or an image, in a cache that checkouts share."""

import hashlib
from pathlib import Path

from pydantic import BaseModel

from opjury.config import LibrarySettings, Settings
from opjury.config.loading import ADAPTERS, ROOT
from opjury.config.model import Device, Runtime
from opjury.config.platforms import for_this_machine
from opjury.credentials import revealed_variables
from opjury.runtime.fingerprints import fingerprint

VENV_IN_IMAGE = Path("/opt/library")
_RECIPES = ("Dockerfile", "prepare.sh")


class Environment(BaseModel):
    """All that it takes to start a library's worker."""

    name: str
    settings: LibrarySettings
    cache: Path
    requirements: list[str]
    # Set while `requirements` are not yet resolved: the pins to keep where they still fit.
    preferences: list[str] | None = None
    from_index: list[str] = []  # the packages that were resolved from the library's `index`, and may come from no other
    build: str = ""  # the fingerprint of a user's own wheel, interpreter or index
    device: Device = "cpu"
    runtime: Runtime = "venv"
    base_image: str = ""
    recipes: dict[str, str] = {}  # the files that build an image, by name
    image_digest: str = ""  # known once it is built
    used_once: bool = False  # then compiling its bytecode would take longer than it saves
    # Mutants may damage memory, so their workers share neither memory with the job nor compiled code with others.
    seeks_crashes: bool = False
    readable: list[Path] = []  # the user's folders that a container has to see

    def for_crash_fuzzing(self) -> "Environment":
        return self.model_copy(update={"seeks_crashes": True})

    def on_cpu(self) -> "Environment":
        """Return the same build, with the GPUs hidden."""
        return self.model_copy(update={"device": "cpu"})

    def reading(self, folders: list[Path]) -> "Environment":
        return self if self.runtime == "venv" else self.model_copy(update={"readable": folders})

    @property
    def original(self) -> str:
        """Name the entry whose shipped adapter and pins apply: this one, or the one that it is `like`."""
        return self.settings.like or self.name

    @property
    def module(self) -> str:
        """What the library is imported as."""
        return self.settings.imported_as(self.name)

    def credentials(self) -> dict[str, str]:
        """Return the real values of the library's masked variables, as far as this process has them."""
        return revealed_variables(self.settings.environment, self.name, self.original)

    @property
    def adapter(self) -> Path:
        return self.settings.adapter or ADAPTERS / f"{self.original}.py"

    @property
    def key(self) -> str:
        """Name the build by a hash of what is installed, so that equal environments are built once."""
        settings = self.settings
        recipe = repr((self.requirements, settings.build_constraints, settings.python_version, settings.python))
        recipe += "".join([self.base_image, *self.recipes.values(), self.build, settings.index or ""])
        return f"{self.original}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"

    @property
    def folder(self) -> Path:
        return self.cache / ("environments" if self.runtime == "venv" else self.runtime) / self.key

    @property
    def image(self) -> str:
        """Return Docker's tag or Apptainer's directory, or "" for a venv."""
        return {"venv": "", "docker": f"opjury:{self.key}", "apptainer": str(self.folder / "image")}[self.runtime]

    @property
    def python(self) -> Path:
        return self.settings.python or (self.folder if self.runtime == "venv" else VENV_IN_IMAGE) / "bin" / "python"

    @property
    def compile_cache(self) -> Path:
        return self.cache / "compiled" / self.key


def shipped_pins(name: str, pins: Path, device: Device) -> list[str]:
    """Read a library's pinned requirements, if any. It has separate ones for CUDA only if that build differs."""
    folders = [pins / "cuda", pins] if device == "cuda" else [pins]
    files = [folder / f"{name}.txt" for folder in folders]
    return next((file.read_text(encoding="utf-8-sig").split() for file in files if file.exists()), [])


def _is_pinned(requirement: str, pinned: list[str]) -> bool:
    name, exact, version = requirement.partition("==")
    return not exact or f"{name.partition('[')[0]}=={version}" in pinned


def wanted_by(library: LibrarySettings) -> list[str]:
    source = f" @ {library.wheel.as_uri()}" if library.wheel else f"=={library.version}"
    extras = "".join(library.package.partition("[")[1:])
    return [library.distribution + extras + source, *library.requires]


def plan_environment(
    name: str, library: LibrarySettings, pins: Path, cache: Path, device: Device = "cpu"
) -> Environment:
    """Describe a library's venv. Its requirements are the shipped pins if those are for the configured release."""
    device = device if library.cuda else "cpu"
    if library.cuda and device == "cuda":
        library = library.model_copy(update=library.cuda.model_dump(exclude_none=True))
    build = fingerprint(library.imported_as(name), library)
    plan = Environment(name=name, settings=library, cache=cache, requirements=[], build=build, device=device)
    if library.python is not None:
        return plan
    wanted, pinned = wanted_by(library), list(map(for_this_machine, shipped_pins(plan.original, pins, device)))
    if pinned and not (library.wheel or library.index) and all(_is_pinned(line, pinned) for line in wanted):
        return plan.model_copy(update={"requirements": sorted({*wanted, *pinned})})
    return plan.model_copy(update={"requirements": wanted, "preferences": pinned})


def environment_for(name: str, settings: Settings, containers: Path = ROOT / "containers") -> Environment:
    """Describe a library's environment in the configured runtime. It uses no network, as every cluster job calls it."""
    library = settings.libraries[name]
    plan = plan_environment(name, library, containers / "requirements", settings.cache, settings.device)
    if settings.runtime == "venv":
        return plan
    base_image = settings.base_image.replace("{python_version}", library.python_version)
    recipes = {file: (containers / file).read_text(encoding="utf-8-sig") for file in _RECIPES}
    return plan.model_copy(update={"runtime": settings.runtime, "base_image": base_image, "recipes": recipes})
