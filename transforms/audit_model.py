"""The steps of `audit --model`: embed each image, find its edited copies, and judge its labels."""

import os
import resource
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, cast

from apache_beam.ml.inference import base as inference
from apache_beam.ml.inference.base import ModelHandler, RunInference
from apache_beam.pvalue import PCollection

from shardwright.commands.audit.model import embedding, neighbours, suspects
from shardwright.commands.audit.model.embedding import Embedded, EmbeddingTask, Saved
from shardwright.commands.audit.model.loading import Embedder, Model
from shardwright.commands.audit.model.space import Spaces, VectorSample, sample_vectors, spaces_of
from shardwright.commands.audit.model.suspects import ClassSums, Linked
from shardwright.commands.audit.observations import Example, Observations, Subject, add_up
from shardwright.commands.audit.plan import AuditPlan
from shardwright.core import activity
from shardwright.core.batch import Batch, batches
from shardwright.storage import Folder
from shardwright.transforms.base import Transform, call, call_flat, one
from shardwright.transforms.shuffles import Count, Group, Merge, Regroup, Spread, on_values, values_of

# Beam forgets this module when an unrelated optional import fails, and then logs a warning each time a model loads.
inference.resource = resource  # type: ignore[attr-defined]

Observed = PCollection[Batch[Observations]]
Embeddings = PCollection[Batch[Embedded]]


class AuditWithModel(Transform):
    """Subjects in; what was `observed` without a model out, with what the model adds."""

    def __init__(self, model: Model, output: Folder, plan: PCollection[AuditPlan], observed: Observed) -> None:
        super().__init__()
        self._model, self._output, self._plan, self._observed = model, output, plan, observed

    def expand(self, subjects: PCollection[Batch[Subject]]) -> Observed:
        embedded, counts = subjects | EmbedImages(self._model, self._output, self._plan)
        spaces = embedded | Count(VectorSample, sample_vectors) | call(spaces_of)
        copies = embedded | FindEditedCopies(self._plan, spaces) | "With the other copies" >> Merge(self._observed)
        verdicts = embedded | JudgeLabels(self._plan, spaces, copies)
        return cast(Observed, verdicts | "With the copies" >> Merge(copies) | "With the counts" >> Merge(counts))


class _Handler(ModelHandler[EmbeddingTask, Batch[Embedded], Embedder]):
    def __init__(self, model: Model, folder: Folder) -> None:
        super().__init__()
        self._model, self._folder, self._launcher = model, folder, os.getpid()

    def load_model(self) -> Embedder:
        activity.working_on(f"the model {self._model.name}")
        return self._model.load(is_own_process=os.getpid() != self._launcher)

    def run_inference(
        self, batch: Sequence[EmbeddingTask], model: Embedder, inference_args: dict[str, Any] | None = None
    ) -> Iterable[Batch[Embedded]]:
        return [Batch(embedding.embed(task, model, self._model, self._folder)) for task in batch]

    def should_skip_batching(self) -> bool:
        return True  # a task is a batch of images already


class EmbedImages(Transform):
    """Subjects in; their embeddings, and how many of those are new, out."""

    def __init__(self, model: Model, output: Folder, plan: PCollection[AuditPlan]) -> None:
        super().__init__()
        self._model, self._folder, self._plan = model, embedding.saved_folder(output, model), plan

    def expand(self, subjects: PCollection[Batch[Subject]]) -> tuple[Embeddings, Observed]:
        plan = one(self._plan)
        saved = self._plan | call_flat(_list_saved, self._folder) | Spread() | call(_read_saved, self._folder)
        looked = (
            subjects
            | "With those saved" >> Merge(saved)
            | "By content" >> Regroup(embedding.bucket_of_key, plan)
            | on_values(embedding.look_up)
        )
        counts = looked | on_values(embedding.count_embedded)
        announced = counts | Count(Observations, add_up) | call(_announce, plan)
        fresh = (
            looked
            | on_values(embedding.still_to_embed)
            | "By run" >> Regroup(embedding.run_of_subject)
            | call(_as_task, one(announced))
            | RunInference(_Handler(self._model, self._folder)).with_output_types(Batch)
        )
        return looked | on_values(embedding.already_embedded) | "With the new" >> Merge(fresh), counts


def _list_saved(_: AuditPlan, folder: Folder) -> Iterator[str]:
    return (entry.name for entry in folder.children() if not entry.is_folder)


def _read_saved(name: str, folder: Folder) -> Batch[Saved]:
    return Batch(embedding.saved_in(name, folder))


def _announce(counts: Observations, plan: AuditPlan) -> AuditPlan:
    """The tasks wait for this plan, and so the progress has its total first."""
    if counts.embedded:
        activity.report(activity.Started(embedding.EMBEDDING, counts.embedded))
    return plan


def _as_task(run: Group, plan: AuditPlan) -> list[EmbeddingTask]:
    return [EmbeddingTask.of(values_of(run), plan)]


class FindEditedCopies(Transform):
    """Embeddings in; the pairs of cropped, turned and re-shot copies out."""

    def __init__(self, plan: PCollection[AuditPlan], spaces: PCollection[Spaces]) -> None:
        super().__init__()
        self._plan, self._spaces = plan, spaces

    def expand(self, embedded: Embeddings) -> Observed:
        plan = one(self._plan)
        observed = (
            embedded
            | on_values(neighbours.place_in_cells, one(self._spaces))
            | "By cell" >> Regroup(neighbours.cell_of)
            | on_values(neighbours.find_neighbours)
            | "By image" >> Regroup(neighbours.bucket_of_neighbours, plan)
            | on_values(neighbours.propose_pairs)
            | "By run" >> Regroup(neighbours.run_of_wanted)
            | on_values(neighbours.find_landmarks, plan)
            | "By pair" >> Regroup(neighbours.run_of_marked)
            | on_values(neighbours.align_pairs)
        )
        return cast(Observed, observed)


class JudgeLabels(Transform):
    """Embeddings in; the verdicts on their labels out."""

    def __init__(self, plan: PCollection[AuditPlan], spaces: PCollection[Spaces], copies: Observed) -> None:
        super().__init__()
        self._plan, self._spaces, self._copies = plan, spaces, copies

    def expand(self, embedded: Embeddings) -> Observed:
        links = self._copies | Count(Observations, add_up) | call_flat(_link_groups)
        examples = (
            embedded
            | on_values(suspects.examples_of, one(self._spaces))
            | "With the links" >> Merge(links)
            | Regroup(suspects.bucket_of_group, one(self._plan))
            | call_flat(_deal_into_folds)
        )
        classifiers = examples | Count(ClassSums, suspects.sum_classes) | call(suspects.fit_classifiers)
        return cast(Observed, examples | on_values(suspects.judge_labels, one(classifiers)))


def _link_groups(copies: Observations) -> Iterator[Batch[Linked]]:
    return batches(suspects.linked_groups(copies))


def _deal_into_folds(bucket: Group) -> Iterator[Batch[Example]]:
    """It reads the bucket twice, since one group may be too large to hold."""
    return batches(suspects.dealt_into_folds(values_of(bucket), values_of(bucket)))
