"""One training, from the sources to the rules in force.

Reading and learning take no lock. Everything that looks at the rules in force happens under the
lock, so of two trainers each replaces a whole set, and judges the one that it really replaces.
"""

from collections import Counter
from contextlib import closing, nullcontext
from dataclasses import dataclass, field, replace
from enum import StrEnum
from hashlib import sha256

from kitcat_mail.errors import KitcatError, suggest
from kitcat_mail.rules import LEARNED, Classifier, RuleFile
from kitcat_mail.trainer import gates
from kitcat_mail.trainer.cache import Cache
from kitcat_mail.trainer.changes import Change, Move, changed_rules, moved_mail
from kitcat_mail.trainer.corpus import Corpus, read_corpus
from kitcat_mail.trainer.edits import compose, find_edits, seal_of
from kitcat_mail.trainer.feedback import gather
from kitcat_mail.trainer.fitting import Fit, TooLittleMailError, fit, learnable
from kitcat_mail.trainer.history import History, Record
from kitcat_mail.trainer.job import Job, Progress, quiet
from kitcat_mail.trainer.learned import RuleSet, read_set
from kitcat_mail.trainer.mail import Mail, by_age
from kitcat_mail.trainer.parsed import ParsedRules
from kitcat_mail.trainer.selection import names_any

RECENT = 100


class Status(StrEnum):
    INSTALLED = "installed"
    UNCHANGED = "unchanged"
    DRY_RUN = "dry run"
    REFUSED = "refused"


@dataclass
class Outcome:
    job: Job
    corpus: Corpus
    examples: int
    """Not counting what we filed ourselves and nobody has read."""
    rule_counts: Counter[str]
    """Of every category that was learned."""
    notes: list[str]
    status: Status = Status.DRY_RUN
    refusal: str = ""
    """Why the rules did not go live, or after a dry run would not."""
    number: int | None = None
    """Of the set in the history."""
    changes: list[Change] = field(default_factory=list)
    """None are listed for a first training."""
    recent: list[Mail] = field(default_factory=list)
    moves: list[Move] = field(default_factory=list)
    """Among the recent messages."""


def retrain(job: Job, progress: Progress = quiet, corpus: Corpus | None = None) -> Outcome:
    """Learn from the job's mail, and put the rules in force unless something speaks against it."""
    corpus = corpus or read_corpus(job, progress)
    notes = check_selection(job, corpus)
    feedback = gather(corpus, job)
    notes += [
        f"mail that was still filed in {old} counts as {new}; move it there and delete {old}"
        for old, new in feedback.renamed.items()
    ]
    mail, recipe = feedback.examples, _recipe(job, corpus)
    with closing(Cache(job.cache, f"rules in {job.rules.resolve()}")) as cache:
        memos = cache.memos.load()
        try:
            learned = fit(mail, job.options, memos.get(recipe), progress)
        except TooLittleMailError as error:
            raise TooLittleMailError(f"{error}{corpus.omissions()}") from None
        counts = Counter(dict.fromkeys(learnable(mail), 0))
        counts.update(rule.category for file in learned.files for rule in file.rules)
        outcome = Outcome(job, corpus, len(mail), counts, notes)
        history = History(job.rules)
        with nullcontext() if job.dry_run else history.locked():
            _replace(outcome, learned, history, ParsedRules(cache))
        if outcome.number:
            cache.memos.remove(memos)
            cache.memos.add({recipe: learned.memo})
    return outcome


def check_selection(job: Job, corpus: Corpus) -> list[str]:
    """Notes on folder names that match nothing. A person's slip in `unfiled` is an error."""
    notes = []
    for option in ("unfiled", "include", "exclude"):
        for name in getattr(job.selection, option):
            if names_any(name, corpus.folders):
                continue
            note = f"{option}: there is no folder '{name}'"
            if not names_any(f"{name}/*", corpus.folders):
                hint = f" ({suggest(name, corpus.folders)})" if corpus.folders else ""
                notes.append(note + hint)
                if option == "unfiled" and not job.unattended:
                    raise KitcatError(notes[-1])
            elif option != "exclude":  # which alone takes in the folders below
                notes.append(f"{note} ('{name}/*' names those below it)")
    return notes


def _replace(outcome: Outcome, learned: Fit, history: History, parsed: ParsedRules) -> None:
    job, corpus = outcome.job, outcome.corpus
    live = read_set(job.rules / LEARNED)
    origin = history.origin(live)
    seals = origin.seals if origin else {}
    edits = {} if job.discard_edits else find_edits(job.rules, live, seals, history.original)
    files = compose(learned.files, edits)
    parsed.remember(files, learned.files, except_for=edits)
    record = Record(
        method=job.options.method,
        recipe=_recipe(job, corpus),
        sizes=corpus.sizes,
        held_out=gates.exam(learned.held_out),
    )
    if live and files != live:
        by_hand = parsed.files(read_set(job.rules), learned=False)
        old, new = _compare(outcome, by_hand, parsed.files(live), parsed.files(files))
        objection = origin and (
            gates.emptied(origin.sizes, corpus.sizes)
            or gates.worse(origin.held_out, learned.held_out, corpus.mail, old, new)
        )
        # Whoever names other sources or options has chosen the result, and is only told its price.
        chosen = job.force or not origin or origin.recipe != record.recipe
        loss = origin and not job.force and gates.forsaken(origin.sizes, corpus.sizes, old, new)
        if loss and job.has_default_sources:
            outcome.refusal = loss
        elif objection and not chosen:
            outcome.refusal = f"{objection}; `train --force` installs the new rules anyway"
        elif objection:
            outcome.notes.append(objection)
    if live and job.unattended and history.held and not job.force:
        outcome.refusal = f"rolled back to set {history.held}; run `train` by hand to go on"
    if outcome.refusal:
        outcome.status = Status.DRY_RUN if job.dry_run else Status.REFUSED
        return
    outcome.notes += [f"your edits to {LEARNED}/{name} are kept" for name in edits]
    outcome.notes += _revived(seals, live, files) + _orphaned(live, files)
    if not job.dry_run:
        _install(outcome, history, files, record, live)
        parsed.keep_only(files)


def _compare(
    outcome: Outcome, by_hand: list[RuleFile], before: list[RuleFile], after: list[RuleFile]
) -> tuple[Classifier, Classifier]:
    """Note what would change, and return the old rules and the new as the daemon would run them."""
    old, new = Classifier(by_hand + before), Classifier(by_hand + after)
    outcome.changes = changed_rules(before, after)
    if gone := sorted(set(old.categories) - set(new.categories)):
        outcome.notes.append(f"the new rules have no category for {', '.join(gone)}")
    everything = [*outcome.corpus.mail[-RECENT:], *outcome.corpus.inbox]
    outcome.recent = sorted(everything, key=by_age, reverse=True)[:RECENT]
    outcome.moves = moved_mail(old, new, outcome.recent, outcome.job.mailbox)
    return old, new


def _install(
    outcome: Outcome, history: History, files: RuleSet, record: Record, live: RuleSet
) -> None:
    record, notes = history.install(files, record, live)
    if outcome.job.discard_edits and files != live and record.replaced:
        notes.append(f"the rules before, with any edits, are set {record.replaced} in the history")
    outcome.status = Status.UNCHANGED if files == live else Status.INSTALLED
    outcome.number = record.number
    outcome.notes += notes


def _revived(seals: dict[str, str], live: RuleSet, files: RuleSet) -> list[str]:
    deleted = [name for name in files if name in seals and not live.get(name, b"").strip()]
    return [
        f"{LEARNED}/{name} was deleted but is learned again; to drop it, exclude its folder"
        for name in deleted
    ]


def _orphaned(live: RuleSet, files: RuleSet) -> list[str]:
    return [
        f"{LEARNED}/{name} now holds only your edits, which still file mail; "
        "if its folder was renamed or deleted, move or delete them"
        for name, content in files.items()
        if seal_of(live.get(name, b"")) and not seal_of(content)
    ]


def _recipe(job: Job, corpus: Corpus) -> str:
    options, selection = job.options, job.selection
    lists = (corpus.sizes, options.never, selection.unfiled, selection.include, selection.exclude)
    recipe = ascii([replace(options, never=frozenset()), *map(sorted, lists)])
    return sha256(recipe.encode()).hexdigest()[:16]
