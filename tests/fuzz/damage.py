"""Small random changes to a good input, which get further into a parser than noise does."""

import copy

from tests.fuzz.extremes import JSON_VALUES, NUMBERS, TEXTS

_PIECES = (
    *(
        "\0",
        "\ud800",
        "\ufeff",
        "\r",
        "\n",
        "\t",
        " ",
        "\x85",
        "\u2028",
        "²",
        "٣",
        "İ",
        "密",
        "%",
        "%ff",
        "\\",
    ),
    *("9" * 5000, "1e999999999", "-", ".", "\\u0000", "\\ud800", "[" * 2000, "(" * 2000, '{"a":' * 2000),
    *"\"'()[]{}<>,:;=*&!#?$@|/01",
)


def damaged_text(random, text):
    for _ in range(random.randint(1, 3)):
        start = random.randint(0, len(text))
        end = start + random.choice((0, 0, 1, 1, 3, 20))
        elsewhere = text[(source := random.randint(0, len(text))) : source + random.randint(0, 20)]
        text = text[:start] + random.choice(("", elsewhere, *random.sample(_PIECES, 3))) + text[end:]
    return text


def damaged_value(random, document):
    """Members are dropped, swapped for others or for extreme values, or have their text damaged."""
    root = [copy.deepcopy(document)]
    for _ in range(random.randint(1, 3)):
        places = list(_places(root))
        (holder, key), (other_holder, other_key) = random.choice(places), random.choice(places)
        other, change = copy.deepcopy(other_holder[other_key]), random.randrange(6)
        if change == 0 and holder is not root:
            del holder[key]
        elif change == 1:
            holder[key] = other
        elif change == 2 and isinstance(holder, dict):
            holder[str(other_key)] = other
        elif change > 3 and isinstance(holder[key], str):
            holder[key] = damaged_text(random, holder[key])
        else:
            alike = {str: TEXTS, int: NUMBERS, float: NUMBERS}.get(type(holder[key]), JSON_VALUES)
            holder[key] = copy.deepcopy(random.choice(random.choice((alike, JSON_VALUES))))
    return root[0]


def _places(holder):
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])
