"""`oml replay`, and the summary that ends it."""

from oml.cli.files import open_file, progress_of
from oml.cli.wiring import started
from oml.config.settings import Settings
from oml.errors import InputError
from oml.model.view import ModelView
from oml.service.stop import Stop
from oml.service.view import ServiceView

_MODELS_SHOWN = 10
_FEW_EVENTS = 200


def replay_file(path: str, settings: Settings) -> None:
    source, stop = open_file(path, settings), Stop().on_signals()
    with started(settings, source, stop) as service, progress_of(source, settings) as show:
        service.run(stop, lambda: show(service.publisher.counts.events))
    view = service.publisher.view
    for line in _summary(view, source.already_read):
        print(line)
    if not source.finished:
        print("Stopped early, with everything so far saved. The same command goes on from here.")
    elif not view.counts.events and (view.counts.recent_rejects or not source.already_read):
        reason = max(view.counts.rejected, key=view.counts.rejected.__getitem__)
        examples = [letter for letter in view.counts.recent_rejects if letter.reason == reason]
        why = "It holds no events."
        if view.counts.recent_rejects:
            example = (examples or view.counts.recent_rejects)[0]
            why = f"The commonest fault is {reason}. For example, {example.describe()}."
            why += " To read the same file again with other settings, add --as-new."
        raise InputError(f"Nothing was learned from {path!r}. {why}")


def _summary(view: ServiceView, already_read: int) -> list[str]:
    counts = view.counts
    rejected = {reason: count for reason, count in counts.rejected.items() if count}
    lines = [f"Learned {counts.events:,} events; rejected {sum(rejected.values()):,}."]
    if rejected:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in rejected.items())
        lines.append(f"Rejected: {reasons}. `oml dead-letters` shows them.")
    if already_read:
        lines.append(f"Passed over {already_read:,} records that an earlier replay had read.")
    models = sorted(view.models.items(), key=lambda item: -item[1].events)
    for name, model in models[:_MODELS_SHOWN]:
        lines.append(f"Model {name!r}, {model.events:,} events: {_verdict(model)}")
    if len(models) > _MODELS_SHOWN:
        better = sum(model.beats_baseline for _, model in models)
        lines.append(f"Of all {len(models):,} models, {better:,} beat Euclidean distance.")
    if any(model.loss_ratio is not None for _, model in models):
        lines.append("These ratios leave out the warm-up and wild events.")
    return lines


def _verdict(model: ModelView) -> str:
    ratio = model.recent_loss_ratio
    if model.events < _FEW_EVENTS:
        return "too few to say whether it beats Euclidean distance."
    if ratio is None:
        return "it does not beat Euclidean distance, which fits the recent events exactly."
    verb = "beats" if model.beats_baseline else "does not beat"
    overall = "" if model.loss_ratio is None else f" and {model.loss_ratio:#.3g} overall"
    return f"it {verb} scaled Euclidean distance, with {ratio:#.3g} times its loss lately{overall}."
