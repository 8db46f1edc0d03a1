"""Picks one category from the evidence, and says why.

A category's confidence is the highest that its rules give it, unless it is vetoed. A certain rule
outranks the thread, and the thread outranks all other rules. Ties go to hand-written rules, then
by name.
"""

import hashlib
from collections.abc import Callable, Iterable
from itertools import starmap
from os import PathLike
from pathlib import Path
from typing import Self

from kitcat_mail.message import Document, analyze, parse
from kitcat_mail.rules.confidence import probability
from kitcat_mail.rules.decision import DEFAULT_MIN_CONFIDENCE, Decision, Reason, Thread
from kitcat_mail.rules.evaluator import Evaluator, Evidence
from kitcat_mail.rules.folder import RuleFolder
from kitcat_mail.rules.model import Kind, RuleFile
from kitcat_mail.rules.skimming import Skimmer

# Claims sort best first: (-confidence, not certain, learned, -log odds, category).
_Claim = tuple[float, bool, bool, float, str]
_NO_CLAIM = (None, 0.0)


class Classifier:
    """A fixed set of rules, ready to classify. Safe to share between threads."""

    def __init__(self, files: Iterable[RuleFile]) -> None:
        self.files = tuple(files)
        self._evaluator = Evaluator(self.files)
        self.categories = sorted(self._evaluator.categories)
        self.rule_count = sum(len(file.rules) for file in self.files)
        contents = "".join(sorted(f"{file.path}\n{file.digest}\n" for file in self.files))
        self.fingerprint = hashlib.sha256(contents.encode(errors="replace")).hexdigest()[:12]
        """Names this set of rule files in logs and in the journal."""

    def __reduce__(self) -> tuple[type[Self], tuple[tuple[RuleFile, ...]]]:
        return type(self), (self.files,)

    @classmethod
    def load(cls, directory: str | PathLike[str], only_for: Document | None = None) -> Self:
        """Read a rules folder. Raises `KitcatError` if it is missing or a file has a mistake.

        To decide on just one document, name it, and rules that cannot fire on it are not built.
        """
        return cls(RuleFolder(Path(directory), Skimmer(only_for) if only_for else None).load())

    def classify(self, raw: bytes, min_confidence: float = DEFAULT_MIN_CONFIDENCE) -> Decision:
        """Decide on the bytes of a message."""
        if isinstance(raw, PathLike):  # `bytes` would give its name
            raise TypeError("classify takes the bytes of a message, as from path.read_bytes()")
        return self.decide(analyze(parse(bytes(raw))), min_confidence=min_confidence)

    def decide(
        self,
        document: Document,
        thread: Thread | None = None,
        min_confidence: float | Callable[[str], float] = DEFAULT_MIN_CONFIDENCE,
    ) -> Decision:
        """Decide on an analysed message. The minimum may be a function of the category."""
        names = self._evaluator.categories
        evidence = self._evaluator.evaluate(document)
        stated = [entry for entry in evidence.fired if entry.rule.kind is not Kind.WEIGHT]
        vetoed = {names[entry.category] for entry in stated if entry.rule.kind is Kind.VETO}
        yes = {names[category] for category, score in evidence.scores.items() if score > 0}
        claims = self._best_scored(evidence, 2 + len(vetoed))
        for entry in stated:
            rule, name = entry.rule, names[entry.category]
            if rule.kind is not Kind.VETO and rule.group is None:
                claims.append((-rule.value, rule.kind is not Kind.CERTAIN, entry.learned, 0, name))
                if rule.value > 0.5:
                    yes.add(name)

        claims = sorted(claim for claim in claims if claim[-1] not in vetoed)
        certain = bool(claims) and not claims[0][1]
        ranking: list[tuple[str | None, float]] = [(claim[-1], -claim[0]) for claim in claims]
        best, confidence = ranking[0] if ranking else _NO_CLAIM
        by_thread = False
        if thread and not certain and thread.category not in vetoed:
            if thread.category == best:
                by_thread = thread.confidence > confidence
            else:
                by_thread = thread.binding or thread.confidence > confidence
            if by_thread:
                best, confidence = thread.category, thread.confidence
        confidence = round(confidence, 4)  # so that what is printed agrees with the threshold
        runner_up = next((claim for claim in ranking if claim[0] != best), _NO_CLAIM)
        needed = min_confidence(best or "") if callable(min_confidence) else min_confidence
        return Decision(
            category=best if confidence >= needed else None,
            best=best,
            confidence=confidence,
            categories=sorted(yes - vetoed),
            runner_up=runner_up[0],
            runner_up_confidence=runner_up[1],
            by_thread=by_thread,
            certain=certain,
            vetoed=sorted(vetoed),
            evidence=evidence,
        )

    def scores(self, document: Document) -> dict[str, float]:
        """Each category's sum of weights or votes, before calibration."""
        scores = self._evaluator.evaluate(document).scores
        return {self._evaluator.categories[number]: score for number, score in scores.items()}

    def reasons(
        self, decision: Decision, category: str | None = None, limit: int | None = None
    ) -> list[Reason]:
        """The rules that fired for a category (by default the best), strongest first."""
        number = self._evaluator.number(category or decision.best or "")
        if number is None:
            return []
        reasons = starmap(Reason, self._evaluator.fired_rules(decision.evidence, number, limit))
        return sorted(reasons, key=_strongest_first)[:limit]

    def _best_scored(self, evidence: Evidence, count: int) -> list[_Claim]:
        evaluator = self._evaluator
        return [
            (
                -probability(odds),
                True,
                not evaluator.hand_scored[category],
                -odds,
                evaluator.categories[category],
            )
            for category, odds in evaluator.likeliest(evidence, count)
        ]


def _strongest_first(reason: Reason) -> tuple[bool, bool, bool, float, int]:
    """Vetoes, confidences, the weights for the category, then the weights against it."""
    rule, effect = reason.rule, reason.effect
    return rule.kind is Kind.WEIGHT, rule.kind is not Kind.VETO, effect < 0, -abs(effect), rule.line
