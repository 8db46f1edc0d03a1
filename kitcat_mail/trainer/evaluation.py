"""Tests learning methods, or an existing rules folder, against the folders that people chose."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from kitcat_mail.errors import KitcatError
from kitcat_mail.learn.metrics import Prediction, measure
from kitcat_mail.learn.options import Options
from kitcat_mail.rules import Classifier, Decision, Rule
from kitcat_mail.trainer import splits
from kitcat_mail.trainer.changes import speaks_for
from kitcat_mail.trainer.corpus import Corpus, read_corpus
from kitcat_mail.trainer.feedback import study
from kitcat_mail.trainer.fitting import (
    TooLittleMailError,
    category_sizes,
    fit,
    learnable,
    read_back,
)
from kitcat_mail.trainer.job import Job, Progress, quiet
from kitcat_mail.trainer.mail import Mail
from kitcat_mail.trainer.splits import Plan
from kitcat_mail.trainer.training import check_selection

THRESHOLDS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
"""The values of `min_confidence` that tables show."""

_REASONS = 4
_PROGRESS_STEP = 50


class Result(NamedTuple):
    mail: Mail
    prediction: Prediction
    reasons: list[Rule]
    """The strongest rules behind a confident mistake."""


class Trial:
    """How one method, or one rules folder, did."""

    def __init__(
        self, name: str, results: list[Result], job: Job, classifier: Classifier | None
    ) -> None:
        self.name, self.results = name, results
        self.metrics = measure([r.prediction for r in results], job.mailbox.min_confidence)
        self.classifier = classifier
        """The last round's rules. A replay has none, since its rules keep changing."""
        self.rule_count = classifier.rule_count if classifier else None


@dataclass(frozen=True)
class Evaluation:
    plan: Plan
    trials: list[Trial]
    notes: list[str]


def evaluate(
    job: Job,
    methods: Sequence[str],
    *,
    existing: bool = False,
    test: str | None = None,
    folds: int | None = None,
    replay: bool = False,
    progress: Progress = quiet,
) -> Evaluation:
    """Try the job's rules folder if `existing`, then each method, all on the same mail."""
    classifier = Classifier.load(job.rules) if existing else None
    job = replace(job, dry_run=True)
    corpus, mail = _read(job, progress) if methods or not test else (Corpus(), [])
    other, testing = _read(replace(job, sources=(test,)), progress) if test else (Corpus(), [])
    both = Corpus(folders=sorted({*corpus.folders, *other.folders}))
    # Mail that is only tested on need not have the unfiled folder that the configuration names.
    notes = check_selection(job if methods else replace(job, unattended=True), both)

    if not methods:
        plan = splits.everything(testing or mail)
    elif testing:
        plan = splits.given(mail, testing)
    elif folds:
        plan = splits.cross_validate(mail, folds)
    else:
        plan = splits.hold_out(mail) if replay else splits.choose(mail)
    notes += plan.doubts
    tested = [message for _, part in plan.rounds for message in part]
    if replay:
        order = "date" if splits.is_dated(tested) else "a shuffled"
        text = f"{plan.description} They were replayed in {order} order, each teaching the rules."
        plan = plan._replace(name="replay", description=text)

    trials = []
    if classifier:
        trials.append(Trial("existing", _test(classifier, tested, progress), job, classifier))
        notes += _doubts(job.rules, classifier, tested, may_have_seen=not test)
    for method in methods:
        options = replace(job.options, method=method)
        try:
            trials.append((_replay if replay else _try)(plan, job, options, progress))
        except TooLittleMailError as error:
            if not test and len(learnable(mail)) > 1:
                raise KitcatError(splits.TOO_LITTLE) from None
            raise KitcatError(f"{error}{corpus.omissions()}") from None
    return Evaluation(plan, trials, notes)


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def _read(job: Job, progress: Progress) -> tuple[Corpus, list[Mail]]:
    corpus = read_corpus(job, progress)
    places = ", ".join(corpus.sizes)
    if not corpus.mail:
        raise KitcatError(f"there is no sorted mail in {places}{corpus.omissions()}")
    if not (mail := study(corpus, job)):  # what we filed and nobody has looked at proves nothing
        raise KitcatError(f"nobody has read or filed any of the sorted mail in {places} yet")
    return corpus, mail


def _try(plan: Plan, job: Job, options: Options, progress: Progress) -> Trial:
    results = []
    for number, (train, test) in enumerate(plan.rounds, 1):
        folded = len(plan.rounds) > 1
        named = _named(progress, options.method + f", fold {number}" * folded)
        # A folder that `train` would learn must not become too small by lending mail to a fold.
        categories = learnable(train + test) if folded else None
        classifier = read_back(fit(train, options, None, named, categories).files)
        results += _test(classifier, test, named)
    return Trial(options.method, results, job, classifier)


def _replay(plan: Plan, job: Job, options: Options, progress: Progress) -> Trial:
    from kitcat_mail.trainer.replay import replay

    ((train, test),) = plan.rounds
    decisions = replay(train, test, options, job.mailbox.min_confidence)
    results = list(_results(test, decisions, _named(progress, options.method)))
    return Trial(options.method, results, job, None)


def _test(classifier: Classifier, test: Sequence[Mail], progress: Progress) -> list[Result]:
    decisions = (classifier.decide(message.document) for message in test)
    return list(_results(test, decisions, progress, classifier))


def _results(
    test: Sequence[Mail],
    decisions: Iterable[Decision],
    progress: Progress,
    classifier: Classifier | None = None,
) -> Iterator[Result]:
    for done, (mail, decision) in enumerate(zip(test, decisions, strict=True), 1):
        if done % _PROGRESS_STEP == 1:
            progress("Testing", done, len(test))
        found = Prediction(mail.labels, decision.best, decision.confidence, decision.categories)
        misled = decision.category and not found.right
        reasons = classifier.reasons(decision, limit=_REASONS) if classifier and misled else []
        yield Result(mail, found, [reason.rule for reason in reasons if speaks_for(reason.rule)])


def _doubts(
    rules: Path, classifier: Classifier, tested: Iterable[Mail], may_have_seen: bool
) -> Iterator[str]:
    if not category_sizes(tested).keys() & classifier.categories:
        yield f"no rule in {rules} names any of these folders"
    elif may_have_seen and any(file.learned for file in classifier.files):
        yield f"if {rules} was learned from this mail, its figures flatter it: --test other mail"


def _named(progress: Progress, name: str) -> Progress:
    return lambda stage, done, total: progress(f"{stage} ({name})", done, total)
