"""What a build worked out for itself, in words, so that a wrong guess shows at once."""

from collections import defaultdict

from shardwright.model.options.build import BuildOptions
from shardwright.model.target import Target
from shardwright.stages.plan import Plan

_RULES = {"folder": "folders", "filename": "file names", "pattern": "--label-pattern", "none": "none"}


def inferred(plan: Plan, options: BuildOptions) -> dict[str, str]:
    survey, said = plan.survey, defaultdict[str, list[str]](list)
    for notes in survey.seen.notes:
        for title, text in notes.inferred:
            if text not in said[title]:
                said[title].append(text)
    found = {"Labels": _RULES[survey.rule]} if survey.rule in _RULES else {}
    found |= {title: "; ".join(texts[:4]) + (" and more" if len(texts) > 4 else "") for title, texts in said.items()}
    if survey.rule == "folder":
        found["Folder level"] = str(survey.layout)
    if renamed := [f"{top} is {split}" for top, split in survey.layout.splits.items() if top.lower() != split]:
        found["Split folders"] = ", ".join(renamed)
    if plan.id_note:
        found["Class ids"] = plan.id_note
    if survey.labels.kind is not Target:
        found["Label type"] = survey.labels.kind.read_back_as(options).kind
        found["Examples"] = "; ".join(f"{name} → {label}" for name, label in _two_examples(plan))
    return found


def _two_examples(plan: Plan) -> list[tuple[str, str]]:
    """With different labels, if the draw has any."""
    draw = [(name, label[:100]) for _, name, label in plan.counts.examples]
    first, *others = sorted(draw, key=lambda example: example[1] == str(Target()))
    return [first, *sorted(others, key=lambda example: example[1] in (first[1], str(Target())))[:1]]
