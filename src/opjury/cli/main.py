"""Starts the `opjury` command. The statuses 0 and 1 are verdicts, so no fault of its own may end with them."""

import sys
import traceback

FAULT = 2


def main() -> None:
    try:
        from opjury.cli.app import run_command  # a broken installation fails here

        status = run_command()
    except (Exception, SystemExit):
        traceback.print_exc()
        status = FAULT
    sys.exit(status)


if __name__ == "__main__":
    main()
