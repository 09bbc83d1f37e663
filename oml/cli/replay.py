"""`oml replay`, and the summary that ends it."""

from collections import Counter
from collections.abc import Mapping

from oml.cli.files import progress_of
from oml.cli.wiring import started
from oml.config.settings import Settings
from oml.core.distance.ordering import REVERSED
from oml.core.verdict import NAMES
from oml.errors import InputError
from oml.service.stop import Stop
from oml.service.view import ServiceView
from oml.sources.files import FileSource

_MODELS_SHOWN, _PROBLEMS_SHOWN = 10, 5


def replay_file(path: str, settings: Settings) -> None:
    source, stop = FileSource(path, settings), Stop().on_signals()
    with started(settings, source, stop) as service, progress_of(source, settings) as show:
        service.run(stop, lambda: show(service.publisher.counts.events))
    view = service.publisher.view
    for line in _summary(view, source.already_read):
        print(line)
    if not source.finished:
        print("Stopped early, with everything so far saved. The same command goes on from here.")
    elif failure := _failure(view, path, source.already_read):
        raise InputError(failure)


def _failure(view: ServiceView, path: str, already_read: int) -> str | None:
    """Most pages have no click, and must not hide the loss of those that have one."""
    counts, rejected = view.counts, sum(view.counts.rejected.values())
    lost, useful = rejected - counts.unclicked_rejected, counts.events - counts.unclicked_learned
    if not counts.events and rejected:
        return f"Nothing was learned from {path!r}. {_commonest_fault(view)}"
    if not (counts.events or already_read or _join(view)):
        return f"Nothing was learned from {path!r}. It holds no events."
    if not (view.models or _join(view)):
        return f"An earlier replay read {path!r} and left no model. To read it again, add --as-new."
    if lost > useful:
        aside = ", leaving aside pages without a click" * (useful < counts.events)
        return (
            f"Most of {path!r} was rejected: {lost:,} events against {useful:,} learned{aside}. "
            f"{_commonest_fault(view)}"
        )
    return None


def _join(view: ServiceView) -> Mapping[str, int] | None:
    return next((shard.join for shard in view.shards.values()), None)


def _commonest_fault(view: ServiceView) -> str:
    rejected, recent = view.counts.rejected, view.counts.recent_rejects
    reason = max(rejected, key=rejected.__getitem__)
    example = next((letter for letter in recent if letter.reason == reason), recent[0])
    again = "use a new --state" if view.counts.events else "add --as-new"
    return (
        f"The commonest fault is {reason}. For example, {example.describe().rstrip('.')}. "
        f"To read the same file with other settings, {again}."
    )


def _summary(view: ServiceView, already_read: int) -> list[str]:
    counts = view.counts
    rejected = {reason: count for reason, count in counts.rejected.items() if count}
    lines = [f"Learned {counts.events:,} events; rejected {sum(rejected.values()):,}."]
    if rejected:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in rejected.items())
        lines.append(f"Rejected: {reasons}. `oml dead-letters` shows them.")
    if counts.skipped:
        lines.append(f"Skipped {counts.skipped:,} records that are blank or hold no feedback.")
    if unknown := counts.unknown_items:
        lines.append(f"Left {unknown:,} results out of their pages: their ids have no vector.")
    if view.vectors and view.vectors.zero:
        lines.append(f"{view.vectors.zero:,} vectors are all zero, and are nobody's neighbours.")
    if join := _join(view):
        early = f" {join['closed_early']:,} pages closed early." * bool(join["closed_early"])
        lines.append(
            f"In all, {join['matched']:,} clicks have found their page and {join['unmatched']:,} "
            f"have not.{early}"
        )
    if already_read:
        lines.append(f"Passed over {already_read:,} records that an earlier replay had read.")
    models = sorted(view.models.items(), key=lambda item: -item[1].events)
    if similarities := [name for name, model in models if model.d_is_reversed]:
        others = f" and {len(similarities) - 1:,} more" * (len(similarities) > 1)
        lines.append(f"In model {similarities[0]!r}{others}, {REVERSED}")
    if troubled := _troubled(view):
        shown = [
            f"{name!r} ({', '.join(troubled[name])})" for name in [*troubled][:_PROBLEMS_SHOWN]
        ]
        others = f" and {len(troubled) - len(shown):,} more" * (len(troubled) > len(shown))
        lines.append(f"Problems: {', '.join(shown)}{others}. `oml inspect` says since when.")
    for name, model in models[:_MODELS_SHOWN]:
        events = f"{model.events:,} event{'s' * (model.events != 1)}"
        lines.append(f"Model {name!r}, {events}. {model.verdict.sentence()}")
    if len(models) > _MODELS_SHOWN:
        found = Counter(model.verdict.name for _, model in models)
        verdicts = ", ".join(f"{found[name]:,} {name.replace('_', ' ')}" for name in NAMES)
        lines.append(f"Of all {len(models):,} models: {verdicts}.")
    return lines


def _troubled(view: ServiceView) -> dict[str, list[str]]:
    """The problems of each model, or key without a model, that has any."""
    found = {name: [each.name for each in m.health.problems] for name, m in view.models.items()}
    keys = {key: [each.name] for key, r in view.rejected_keys.items() if (each := r.problem(0))}
    return {name: problems for name, problems in (keys | found).items() if problems}
