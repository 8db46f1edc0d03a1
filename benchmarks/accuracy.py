"""Every method beside an SVM and naive Bayes: `python -m benchmarks.accuracy CORPORA_DIR`.

Each is trained on NAME/train and scored on NAME/test, ours from rule files read back from disk.
Multi-label mail is scored by micro F1, and other mail by accuracy.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from statistics import mean, quantiles

from benchmarks import baselines
from kitcat_mail.cli.common import print_table
from kitcat_mail.learn.metrics import Metrics, Prediction, measure
from kitcat_mail.learn.options import METHODS, Options
from kitcat_mail.rules import DEFAULT_MIN_CONFIDENCE, Classifier
from kitcat_mail.trainer.corpus import read_corpus
from kitcat_mail.trainer.evaluation import percent
from kitcat_mail.trainer.fitting import category_sizes, fit, read_back
from kitcat_mail.trainer.job import Job
from kitcat_mail.trainer.mail import Mail
from kitcat_mail.trainer.selection import Selection

BASELINES = ("bayes", "svm")
COLUMNS = ("Method", "Score", "Rules a category", "Sorted", "Right of those", "Calibration error")
FEW_RULES = 100


def read(source: Path) -> list[Mail]:
    job = Job((str(source),), Path(), selection=Selection(unfiled=(baselines.UNFILED,)))
    return read_corpus(job).mail


def predict(classifier: Classifier, test: Sequence[Mail]) -> list[Prediction]:
    decisions = ((mail, classifier.decide(mail.document)) for mail in test)
    return [Prediction(mail.labels, d.best, d.confidence, d.categories) for mail, d in decisions]


def score(metrics: Metrics) -> str:
    return percent(metrics.micro_f1 if metrics.multi_label else metrics.accuracy)


def baseline_rows(corpus: Path, names: Sequence[str]) -> list[tuple[str, ...]]:
    if not names:
        return []
    train, (messages, labels) = baselines.read(corpus / "train"), baselines.read(corpus / "test")
    rows = []
    for name in names:
        answers = zip(labels, baselines.Baseline(name, *train).predict(messages), strict=True)
        predictions = [Prediction(own, min(said, default=None), 1.0, said) for own, said in answers]
        rows.append((name, score(measure(predictions, 0)), "", "", "", ""))
    return rows


def method_row(train: list[Mail], test: list[Mail], options: Options) -> tuple[str, ...]:
    classifier = read_back(fit(train, options).files)
    metrics = measure(predict(classifier, test), DEFAULT_MIN_CONFIDENCE)
    return (
        options.method + (f" --max-rules {options.max_rules}" if options.max_rules else ""),
        score(metrics),
        f"{classifier.rule_count / len(classifier.files):,.0f}",
        percent(metrics.coverage),
        percent(metrics.precision),
        f"{metrics.calibration_error:.3f}",
    )


def unseen_folders(train: list[Mail], test: list[Mail]) -> None:
    """Learn every other folder, and see how much mail of the rest stays in the inbox."""
    rows = []
    for first in 0, 1:
        folders = sorted(category_sizes(train))[first::2]
        learned = fit([mail for mail in train if mail.labels <= {*folders}], Options())
        predictions = predict(read_back(learned.files), test)
        seen = [p.confidence for p in predictions if p.labels <= {*folders}]
        unseen = [p.confidence for p in predictions if not p.labels <= {*folders}]
        for limit in DEFAULT_MIN_CONFIDENCE, quantiles(seen, n=100)[14]:
            filed = sum(confidence >= limit for confidence in seen) / len(seen)
            kept = sum(confidence < limit for confidence in unseen) / len(unseen)
            rows.append((f"{folders[0]}, ...", f"{limit:.2f}", percent(filed), percent(kept)))
    print_table(("Learned", "min_confidence", "Known, sorted", "Unseen, in inbox"), rows, "<>>>")


def few_folders(train: list[Mail], test: list[Mail]) -> None:
    """Learn a few folders at a time, and sort the mail of all."""
    names, rows = sorted(category_sizes(train)), []
    for count in 2, 4:
        seen, unseen = [], []
        for first in range(len(names) // count):
            folders = {*names[first :: len(names) // count]}
            learned = fit([mail for mail in train if mail.labels <= folders], Options())
            for each in predict(read_back(learned.files), test):
                filed = each.confidence >= DEFAULT_MIN_CONFIDENCE
                (seen if each.labels <= folders else unseen).append(filed)
        rows.append((count, percent(mean(seen)), percent(1 - mean(unseen))))
    print_table(("Folders learned", "Known, sorted", "Unseen, in inbox"), rows, ">>>")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--corpus", nargs="+", help="only these")
    parser.add_argument("--method", nargs="+", choices=BASELINES + METHODS, help="only these")
    args = parser.parse_args()
    methods = args.method or BASELINES + METHODS
    for name in args.corpus or sorted(path.parent.name for path in args.corpora.glob("*/train")):
        corpus = args.corpora / name
        train, test = read(corpus / "train"), read(corpus / "test")
        variants = [Options(method) for method in methods if method in METHODS]
        if "weighted" in methods:
            variants.append(Options(max_rules=FEW_RULES))
        rows = baseline_rows(corpus, [method for method in methods if method in BASELINES])
        rows += [method_row(train, test, options) for options in variants]
        print(f"\n{name}: {len(train):,} messages to learn from, {len(test):,} to sort")
        print_table(COLUMNS, rows, "<>>>>>")
        if name == "20news" and "weighted" in methods:
            print()
            unseen_folders(train, test)
            print()
            few_folders(train, test)


if __name__ == "__main__":
    main()
