"""The command's entry point."""

import signal
import sys


def start() -> None:
    try:
        from shardwright.pipeline.cli import run

        run()
    except KeyboardInterrupt:  # during the imports, when there is no work to speak of yet
        sys.exit(128 + signal.SIGINT)


if __name__ == "__main__":
    start()
