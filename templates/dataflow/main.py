"""The Flex Template's entry point. The launcher passes every parameter as --name=value, among Beam's own flags."""

import os
import sys

from shardwright.commands.verify.options import VerifyOptions
from shardwright.options.build import BuildOptions
from shardwright.pipeline import cli


def command_line(arguments: list[str]) -> list[str]:
    """The build template has `input` and `output`; the verify template has `path`."""
    declared = BuildOptions.declared() | VerifyOptions.declared()
    paths, rest = {}, []
    for argument in arguments:
        name, has_value, value = argument.removeprefix("--").partition("=")
        if name in ("input", "output", "path") and has_value:
            paths[name] = value
        elif name not in declared or not has_value:
            rest.append(argument)
        elif declared[name].is_switch:
            rest += [f"--{name}"] * (value.lower() == "true")
        elif value:  # the console sends fields that were left empty
            rest.append(argument)
    image = os.environ.get("SHARDWRIGHT_IMAGE")
    if image and not any(argument.startswith("--sdk_container_image") for argument in rest):
        rest += [f"--sdk_container_image={image}", "--sdk_location=container"]
    if "path" in paths:
        return ["verify", paths["path"], *rest]
    return ["build", *(paths[name] for name in ("input", "output") if name in paths), *rest]


if __name__ == "__main__":
    sys.exit(cli.main(command_line(sys.argv[1:])))
