import math
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from kitcat_mail.learn.dataset import build_dataset, distinct_rows
from kitcat_mail.learn.growing import Problem, grow_trees
from kitcat_mail.learn.model import Clause, Draft
from kitcat_mail.learn.options import Example
from kitcat_mail.learn.paths import tree_clauses
from kitcat_mail.learn.writing import write_files
from kitcat_mail.rules import Kind, format_rules, parse_rules
from support.examples import document

WORDS = ["1", "2", "3"]
seeds = st.integers(0, 10**6)


def leaf_of(tree, passes):
    node = tree.root
    while tree.tests[node] >= 0:
        node = tree.children[node] + bool(passes[tree.tests[node]])
    return node


def random_problem(seed, classes=2):
    chance = np.random.default_rng(seed)
    passes = chance.random((chance.integers(2, 80), chance.integers(1, 7))) < 0.4
    pattern = chance.integers(0, classes, 2 ** passes.shape[1])
    labels = pattern[passes @ 2 ** np.arange(passes.shape[1])]
    labels = np.where(chance.random(len(labels)) < 0.1, 0, labels)
    weights = np.append(1.0, chance.integers(0, 4, len(labels) - 1))
    return Problem(sparse.csc_array(passes), labels, weights)


@given(seeds, st.integers(1, 3))
def test_the_written_rules_equal_the_pruned_tree_on_every_possible_message(seed, classes):
    chance = np.random.default_rng(seed)
    grid = list(product(range(5), repeat=len(WORDS)))
    truth = chance.integers(0, classes + 1, (2,) * len(WORDS))
    cuts = chance.integers(1, 4, len(WORDS))
    examples, labels = [], {}
    for number, counts in enumerate(chance.choice(grid, 120)):
        label = truth[tuple((counts >= cuts).astype(int))] if chance.random() < 0.9 else 1
        text = " ".join(f"{word} " * count for word, count in zip(WORDS, counts, strict=True))
        examples.append(Example(document(f"{text} x{number}"), frozenset("abc"[:classes])))
        labels[number] = label
    data = build_dataset(distinct_rows(examples), frozenset())
    tests = np.array([t for t in range(len(data.tests.keys)) if data.tests.term(t) in WORDS])
    targets = np.array([labels[row.places[0]] for row in data.rows])
    (tree,) = grow_trees([Problem(data.tests.passes[:, tests], targets, data.weights)])

    found = list(tree_clauses(tree, tests))
    clauses = [[c for label, c in found if label == own + 1] for own in range(classes)]
    files = write_files(data, Draft(clauses, Kind.CONFIDENCE), "tree")
    rules = [rule for file in files for rule in parse_rules(format_rules(file)).rules]
    for values in grid:
        counts = dict(zip(WORDS, values, strict=True))
        passes = [counts[data.tests.term(t)] >= data.tests.least[t] for t in tests]
        label = tree.labels[leaf_of(tree, passes)]
        said = {rule.category for rule in rules if rule.fires(counts)}
        assert said == ({"abc"[label - 1]} if label else set())


@pytest.mark.parametrize(("low", "beyond"), [(1, 2), (1, 3), (2, 3)])
def test_a_range_of_counts_reads_back_as_the_same_tests(low, beyond):
    """Or else a retrain would report the rule as removed and added."""
    examples = [Example(document(f"1 1 1 x{number}"), frozenset("a")) for number in range(2)]
    data = build_dataset(distinct_rows(examples), frozenset())
    by_count = {n: test for test, n in enumerate(data.tests.least) if data.tests.term(test) == "1"}
    clause = Clause((by_count[low],), (by_count[beyond],), 0.9)
    (file,) = write_files(data, Draft([[clause]], Kind.CONFIDENCE), "tree")
    assert file.rules[0].tests == parse_rules(format_rules(file)).rules[0].tests


def r(p):
    return (1 + math.sqrt(2 * p - 1)) / 2 if p > 0.5 else (1 - math.sqrt(1 - 2 * p)) / 2


def plain_estimates(problem, rows, order):
    """The paper's formulas, node by node: the cost L, and each row's weighted sum of r(p)."""
    passes, weights = problem.passes.toarray(), problem.weights

    def share(some):
        return weights[some] @ problem.classes[some] / weights[some].sum()

    def cost(some):
        both = r(share(some)), 1 - r(share(some))
        return -weights[some].sum() * sum(x * math.log(x) for x in both if x > 0)

    sides = {t: (rows[~passes[rows, t]], rows[passes[rows, t]]) for t in order}
    costs = {t: sum(map(cost, two)) for t, two in sides.items() if all(map(len, two))}
    if not costs or min(costs.values()) >= cost(rows) - 1e-6:
        return cost(rows), dict.fromkeys(rows, r(share(rows)))
    best = next(t for t in costs if costs[t] < min(costs.values()) + 1e-9)
    (left, some), (right, others) = (plain_estimates(problem, side, order) for side in sides[best])
    as_leaf = math.log(16) - cost(rows)
    either = np.logaddexp(as_leaf, -left - right)
    w = math.exp(as_leaf - either)
    below = some | others
    return math.log(17) - either, {m: w * r(share(rows)) + (1 - w) * below[m] for m in rows}


@given(seeds)
def test_growing_and_smoothing_follow_the_papers_formulas(seed):
    problem = random_problem(seed)
    # Weights that all differ leave no ties between splits.
    spread = np.random.default_rng(seed).permutation(len(problem.weights)) + 8
    problem = problem._replace(weights=(problem.weights > 0) * spread / 16)
    (tree,) = grow_trees([problem])
    rows = np.flatnonzero(problem.weights)
    _, expected = plain_estimates(problem, rows, range(problem.passes.shape[1]))
    found = {row: r(tree.probabilities[tree.reached[row], 1]) for row in rows}
    assert found == pytest.approx(expected, abs=1e-6)


@given(st.lists(seeds, min_size=2, max_size=5))
def test_trees_that_grow_together_are_those_that_grow_alone(some_seeds):
    problems = [random_problem(seed) for seed in some_seeds]
    for problem, together in zip(problems, grow_trees(problems), strict=True):
        (alone,) = grow_trees([problem])
        tests = np.arange(problem.passes.shape[1])
        assert list(tree_clauses(together, tests)) == list(tree_clauses(alone, tests))


@given(seeds, st.integers(2, 4))
def test_pruning_leaves_no_sibling_leaves_of_one_label_and_changes_no_answer(seed, classes):
    problem = random_problem(seed, classes)
    (tree,) = grow_trees([problem])
    for node in (node for node, test in enumerate(tree.tests) if test >= 0):
        pair = slice(tree.children[node], tree.children[node] + 2)
        assert max(tree.tests[pair]) >= 0 or len(set(tree.labels[pair])) == 2
    for passes, reached in zip(problem.passes.toarray(), tree.reached, strict=True):
        if reached >= 0:
            assert tree.labels[leaf_of(tree, passes)] == tree.probabilities[reached].argmax()


def test_a_tree_deeper_than_the_python_stack_gives_one_short_rule_a_leaf():
    depth = 1100
    passes = sparse.vstack([sparse.eye_array(depth), sparse.csr_array((depth, depth))]).tocsc()
    classes = np.repeat([1, 0], depth)
    (tree,) = grow_trees([Problem(passes.astype(bool), classes, np.full(2 * depth, 40.0))])
    clauses = [clause for _, clause in tree_clauses(tree, np.arange(depth))]
    assert sorted((c.passed, c.failed) for c in clauses) == [((t,), ()) for t in range(depth)]
