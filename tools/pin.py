"""`scripts/pin`: writes the pins and the config's schema. Pins that still fit stay, so delete a file to update it."""

import platform
import sys
from pathlib import Path

import yaml

from opjury.campaign.jobs.main import clean_output
from opjury.config import Settings, load_settings
from opjury.errors import OpjuryError
from opjury.runtime.environments import plan_environment, shipped_pins, wanted_by
from opjury.runtime.installing import resolve
from opjury.store.archive import write_text


def config_schema() -> str:
    """Make the schema for editors and the workflow catalog. A run checks its config against the model itself."""
    return "# Made by scripts/pin.\n" + yaml.safe_dump(Settings.model_json_schema(), sort_keys=False, width=120)


def pin() -> None:
    if platform.machine() != "x86_64":
        raise OpjuryError("The pins are made on x86-64. Other processors' are derived from them.")
    settings, folder = load_settings(Path("config"), {}), Path("containers/requirements")
    for name, library in settings.libraries.items():
        cpu, cuda = (plan_environment(name, library, folder, settings.cache, device) for device in ("cpu", "cuda"))
        for plan, path in ((cpu, folder / f"{name}.txt"), (cuda, folder / "cuda" / f"{name}.txt")):
            if plan is cpu or plan.settings != library:
                wanted, kept = wanted_by(plan.settings), shipped_pins(name, folder, plan.device)
                pins = resolve(plan.model_copy(update={"requirements": wanted, "preferences": kept}))
                write_text(path, "".join(f"{line}\n" for line in pins))
    write_text(Path("workflow/schemas/config.schema.yaml"), config_schema())


if __name__ == "__main__":
    clean_output()
    try:
        pin()
    except OpjuryError as error:
        sys.exit(f"Error: {error}")
