"""Rewrites the files that follow from the options' declarations: python scripts/generate.py"""

import json
import re
from pathlib import Path

from shardwright.commands.extract.options import ExtractOptions
from shardwright.commands.reshard.options import ReshardOptions
from shardwright.commands.verify.options import VerifyOptions
from shardwright.core.text import flag
from shardwright.options.build import BuildOptions
from shardwright.options.declare import Option, Options
from shardwright.options.running import RunOptions
from shardwright.pipeline.command_table import option_groups

ROOT = Path(__file__).parent.parent
_TABLES = re.compile(r"(<!-- generated -->\n).*(<!-- end of generated -->)", re.DOTALL)


def _parameter(name: str, option: Option) -> dict[str, object]:
    parameter = {"name": name, "label": name.replace("_", " ").capitalize(), "isOptional": True}
    if option.is_switch:
        return parameter | {"helpText": option.description, "paramType": "BOOLEAN"}
    return parameter | {"helpText": f"{option.metavar}: {option.description}", "paramType": "TEXT"}


def _metadata(command: str, description: str, paths: dict[str, str], kind: type[Options]) -> str:
    required = [
        {"name": name, "label": name.capitalize(), "helpText": help, "regexes": ["^(gs|s3)://.+$"]}
        for name, help in paths.items()
    ]
    declared = {name: option for name, option in kind.declared().items() if name not in RunOptions.declared()}
    optional = [
        _parameter(name, declared[name]) for names in option_groups(kind).values() for name in names if name in declared
    ]
    metadata = {
        "name": f"Shardwright {command}",
        "description": description,
        "parameters": required + optional,
    }
    return json.dumps(metadata, indent=2) + "\n"


def _row(name: str, option: Option) -> str:
    usage = f"{flag(name)} {option.metavar}".strip().replace("|", r"\|")
    return f"| `{usage}` | {option.description} |"


def _option_tables() -> str:
    declared, lines = BuildOptions.declared() | VerifyOptions.declared(), []
    for title, names in (option_groups(BuildOptions) | option_groups(VerifyOptions)).items():
        lines += [f"## {title}", "", "| Option | Meaning |", "|---|---|"]
        lines += [_row(name, declared[name]) for name in names] + [""]
    for command, kind in (("reshard", ReshardOptions), ("extract", ExtractOptions)):
        lines += [f"## Of `{command}`", "", "| Option | Meaning |", "|---|---|"]
        lines += [_row(name, kind.declared()[name]) for name in option_groups(kind)["Records"]] + [""]
    return "\n".join(lines)


def generated_files() -> dict[Path, str]:
    build_paths = {"input": "The folder or glob of images.", "output": "The folder for the dataset."}
    verify_paths = {"path": "A dataset's folder, or any TFRecord file, folder or glob."}
    page = ROOT / "docs/options.md"
    return {
        ROOT / "templates/dataflow/metadata.json": _metadata(
            "build", "Turns images and labels into verified TFRecord shards.", build_paths, BuildOptions
        ),
        ROOT / "templates/dataflow/metadata.verify.json": _metadata(
            "verify", "Checks TFRecord files. The job fails if it finds damage.", verify_paths, VerifyOptions
        ),
        page: _TABLES.sub(lambda found: found[1] + _option_tables() + found[2], page.read_text()),
    }


if __name__ == "__main__":
    for path, content in generated_files().items():
        path.write_text(content)
