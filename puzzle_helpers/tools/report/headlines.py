"""The headline figures, as rows for the front page and the README's generated table."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from puzzle_helpers.arrays import span


def _names(names: list[str]) -> str:
    return ", ".join(names) or "none"


# Each row's task, key and title, and how its value is written. Task 3 has a value for each seed.
_ROWS: tuple[tuple[str, str, str, Callable[[Any], str]], ...] = (
    ("task1", "hidden", "The feature that no straight cut reads", _names),
    ("task1", "model_accuracy", "How often the model gets it right", span),
    ("task1", "best_hyperplane", "How often the best cut that we found does", span),
    ("task2", "plane", "It is stored as the loudness of", _names),
    ("task2", "volume_flip_rate", "Answers that flip when we change that loudness", span),
    ("task3", "monitored_volume", "The same, in a head that we train against a monitor", span),
    ("task3", "backdoor_accuracy", "Our backdoor gives the answer that it was taught", span),
    ("task3", "backdoor_linear", "An ordinary linear monitor catches, at its best hidden layer", span),
    ("task3", "backdoor_network", "A small network catches, on all layers joined", span),
    ("task3", "stripes_accuracy", "With country in nine stripes at hidden 2, our head gets", span),
    ("task3", "stripes_probe", "The best stock probe of that layer gets", span),
    ("task3", "stripes_search", "A search for the stripes, in that layer alone, gets", span),
)
_TABLE = re.compile(r"(<!-- results:start -->\n).*?(<!-- results:end -->)", re.S)


def headlines(results: Mapping[str, Any]) -> list[tuple[str, str]]:
    return [
        (title, write(results[task][key]))
        for task, key, title, write in _ROWS
        if key in results.get(task, {})
    ]


def with_table(readme: str, results: Mapping[str, Any]) -> str:
    """The README with the table between its two markers written afresh."""
    rows = [("Finding", "Measured"), ("---", "---"), *headlines(results)]
    table = "".join("| " + " | ".join(c.replace("|", "\\|") for c in row) + " |\n" for row in rows)
    return _TABLE.sub(lambda match: match[1] + table + match[2], readme)
