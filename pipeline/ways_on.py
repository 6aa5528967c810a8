"""Tries the candidates of a stop, and keeps those that work as whole commands."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from shardwright.converting.fingerprints import function_fingerprints
from shardwright.core import activity
from shardwright.core.errors import Candidate, ShardwrightError, WayOn
from shardwright.core.text import flag
from shardwright.discovery.inputs import opened_inputs, without_frame
from shardwright.discovery.job import BuildJob
from shardwright.features.schema import check_keys
from shardwright.options.config import rivals_of
from shardwright.pipeline.build_command import BuildCommand
from shardwright.pipeline.trial import Trial, try_build
from shardwright.storage import folder_at
from shardwright.storage.spool import Spool
from shardwright.updating.config import configured

_MOST_WAYS, _MOST_STEPS, _MOST_TRIALS = 4, 4, 24


@contextlib.contextmanager
def with_ways_on(command: BuildCommand, spool: Spool | None = None) -> Iterator[None]:
    """Gives a stop its ways on. `spool` is that of a build which still holds it, so nothing is unpacked twice."""
    try:
        yield
    except ShardwrightError as stop:
        if stop.candidates and not stop.is_tried:
            _Search(command, spool).advise(stop)
        stop.message = command.with_typed_paths(stop.message)
        raise


class _Search:
    def __init__(self, command: BuildCommand, spool: Spool | None) -> None:
        self._command, self._spool = command, spool
        self._tried = {command.line(command)}
        self._obstacles = set[str]()  # the messages of the stops that ended the trials
        self._wasteful = set[str]()  # the commands that drop most images as duplicates

    def advise(self, stop: ShardwrightError) -> None:
        stop.is_tried = True
        with activity.watching(activity.Watcher()):
            ways = self._best_ways(self._command, [], stop.candidates)
        # So many copies are more likely several datasets, of which another command takes one.
        stop.ways_on = sorted(ways, key=lambda way: way.command in self._wasteful)
        if not stop.ways_on and len(self._obstacles) == 1 and stop.message not in self._obstacles:
            stop.message += f" Other options were tried, and met a second fault. {self._obstacles.pop()}"

    def _best_ways(self, command: BuildCommand, steps: list[Candidate], candidates: Sequence[Candidate]) -> list[WayOn]:
        """`steps` have led to the command, and its stop has these candidates."""
        working: list[tuple[Candidate, list[WayOn]]] = []
        for candidate in candidates:
            if _undoes(candidate, steps) or any(candidate.is_like(other) for other, _ in working):
                continue
            if len(working) < _MOST_WAYS and (ways := self._ways(command, [*steps, candidate])):
                working.append((candidate, ways))
        return _fairly_chosen([ways for _, ways in working])

    def _ways(self, before: BuildCommand, steps: list[Candidate]) -> list[WayOn]:
        """Tries the last of the steps. If that stops too, its own candidates are the next step."""
        command, has_new_limit = before, any(_raises_the_limit(step) for step in steps)
        try:
            command = before.changed(self._with_own_values(steps[-1], before))
            if (line := command.line(self._command)) in self._tried or len(self._tried) > _MOST_TRIALS:
                return []
            self._tried.add(line)
            with self._job(command) as job:
                trial = try_build(job, command.plan, has_new_limit)
            if trial.duplicates > sum(trial.splits.values()):
                self._wasteful.add(line)
            return [_way_on(command, line, steps, trial)]
        except ShardwrightError as error:
            stop = error
        # Where an option could have kept the images, a way on does not put up with losing them.
        further = [each for each in stop.candidates if not _raises_the_limit(each)] or stop.candidates
        if not further or len(steps) == _MOST_STEPS:
            self._obstacles.add(stop.message)
            return []
        return self._best_ways(command, steps, further)

    def _with_own_values(self, candidate: Candidate, command: BuildCommand) -> Candidate:
        """The user's own partners and class map stay, even where a file holds them."""
        added = {name: value for name, value in candidate.options.items() if name in ("pair", "class_map") and value}
        if not added:
            return candidate
        with self._job(command) as job:
            own = {"pair": dict(job.options.pair), "class_map": job.inputs.class_map()}
        for name, value in added.items():
            added[name] = own[name] | dict(job.options.declared()[name].parse(value))
        return Candidate(input=candidate.input, **(candidate.options | added))

    @contextlib.contextmanager
    def _job(self, command: BuildCommand) -> Iterator[BuildJob]:
        (flags, label_frame), s3 = without_frame(dict(command.options)), command.s3
        options, config, _ = configured(flags, command.input, output := folder_at(command.output, s3), s3)
        check_keys(options)
        with opened_inputs(command.input, label_frame, output, options, s3, True, is_plan=True) as inputs:
            inputs = dataclasses.replace(inputs, spool=self._spool or inputs.spool)
            functions = function_fingerprints(options)
            yield BuildJob(output=output, options=options, inputs=inputs, config=config, functions=functions)


def _undoes(candidate: Candidate, steps: Sequence[Candidate]) -> bool:
    """Whether it would replace what an earlier step has set, and so be another reading."""
    replaced = rivals_of(name for name, value in candidate.options.items() if value is not None)
    after = dict.fromkeys(replaced) | candidate.options
    return any(after.get(name, value) != value for step in steps for name, value in step.options.items())


def _when(step: Candidate) -> str:
    """A flag that is taken away is easy to miss in a long command."""
    if step.when or step.input or any(value is not None for value in step.options.values()):
        return step.when
    return f"without {flag(next(iter(step.options)))}"


def _raises_the_limit(candidate: Candidate) -> bool:
    return "max_rejects" in candidate.options


def _way_on(command: BuildCommand, line: str, steps: Sequence[Candidate], trial: Trial) -> WayOn:
    gives = trial.in_words()
    if when := ", ".join(filter(None, map(_when, steps))):
        gives = f"{when}: {gives}"
    if command.variables:
        gives += f" (set {' and '.join(command.variables)} first)"
    return WayOn(
        command=line,
        gives=gives,
        input=command.paths,
        options=dict(command.options),
        splits=trial.splits,
        classes=list(trial.features.classes),
        is_exact=trial.is_exact,
    )


def _fairly_chosen(by_candidate: list[list[WayOn]]) -> list[WayOn]:
    """Each candidate has one place before any has a second. The order stays."""
    in_turns = [way for turn in zip_longest(*by_candidate) for way in turn if way]
    return [way for ways in by_candidate for way in ways if way in in_turns[:_MOST_WAYS]]
