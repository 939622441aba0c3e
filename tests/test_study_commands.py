import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from study_helpers import rows_by, tables_of, write_rows

from harness import ItemScore, Settings
from harness.data.plugins import find_task
from harness.formats.tables import to_dicts
from tasks.cards.effects import effect_table
from tasks.cards.game import CELLS, FEATURES, RANKS, Card, State, cell_of, is_half_a_run
from tasks.cards.scenes import scenes

ANNOTATIONS = [f"P{player}_{name}" for name in ("HAND", "LOC", "KNOW", "NEED", "ABLE") for player in (1, 2)]
HEADER = ["agent", "time", "action", "contents", *ANNOTATIONS, "CARD_LOC", "POINTER"]


def cards(text):
    return [Card(name[:-1], name[-1]) for name in text.split()]


def row(contents, agent="Player 1", action="CHAT_MESSAGE_PREFIX", **cells):
    return [agent, 10, action, contents, *(cells.get(name, "") for name in HEADER[4:])]


def game(number):
    """The addressee acts exactly when the speaker's hands are full."""
    return [
        HEADER,
        row("3,4", agent="Server", action="PLAYER_INITIAL_LOCATION"),
        row(f"hearts, in game {number}?", agent="Player 2"),
        row(
            "5H is top left",
            P1_HAND="2H;3H;4H",
            P1_KNOW="EXISTS(5H,top left);EXISTS(9C)",
            P2_NEED="NEED(XH)",
            POINTER="P2:9",
        ),
        row("9C is here", P1_HAND="2H;3H;4H", P1_KNOW="EXISTS(9C)", P2_NEED="NEED(9C)", POINTER="NONE"),
        row("10S is low", agent="Player 2", P2_HAND="QS; KS; AS", P2_KNOW="EXISTS(10S)", POINTER="P1:30"),
        row("2D is near", agent="Player 2", P2_KNOW="EXISTS(2D)", P2_NEED="NEED(2D)", POINTER="P2:41"),
    ]


@pytest.mark.parametrize(
    ("agreed", "needs", "expected"), [("H", "", True), ("", "5H", True), ("S", "6H 5S", False), ("", "", False)]
)
def test_explicit_goal(agreed, needs, expected):
    assert State(Card("5", "H"), agreed_suits=list(agreed), addressee_needs=cards(needs)).explicit_goal is expected


@pytest.mark.parametrize(
    ("speaker", "addressee", "expected"),
    [
        ("2H 3H 7H", "", True),
        ("QH AH 4H", "9H 10H", True),
        ("2H 3H 8H", "", False),
        ("2H 3H", "", False),
        ("2H 3H 4S", "", False),
        ("2S 3S 4S", "", False),
        ("2H 3H 4H", "6H 7H 8H", False),
    ],
)
def test_full_hands(speaker, addressee, expected):
    assert State(Card("5", "H"), cards(speaker), cards(addressee)).full_hands is expected


@given(st.sets(st.integers(0, 12), min_size=3, max_size=3))
def test_three_cards_fit_a_run_when_the_widest_gap_leaves_room(ranks):
    low, middle, high = sorted(ranks)
    fits = max(middle - low, high - middle, low + 13 - high) >= 8
    assert is_half_a_run([Card(RANKS[rank], "H") for rank in ranks], "H") is fits


@given(st.integers(0, 10_000))
def test_a_games_versions_cross_the_features_and_differ_in_nothing_else(seed):
    both, goal, hands, neither = versions = list(scenes(1, seed))
    assert [cell_of(item) for item in versions] == list(CELLS)
    assert [item.control for item in versions] == [False, True, True, False]
    assert (both.groups, goal.groups, neither.groups) == ({"label": "command"}, {}, {"label": "information"})
    assert len({(item.utterance, item.speaker, item.cluster) for item in versions}) == 1

    def changed(one, other):
        return {
            n for n, (a, b) in enumerate(zip(one.context.split("\n"), other.context.split("\n"), strict=True)) if a != b
        }

    assert changed(both, hands) == changed(goal, neither) and changed(both, goal) == changed(hands, neither)
    assert changed(both, hands) and changed(both, goal) and not changed(both, hands) & changed(both, goal)


def test_scenes_are_seeded_and_varied_and_shots_have_labels():
    first, again, other = (find_task("cards").load(Settings(seed=seed)) for seed in (0, 0, 1))
    assert first.items == again.items != other.items
    assert len(first.items) == len({item.context for item in first.items}) == find_task("cards").size
    assert len({item.utterance for item in first.items}) > 55
    assert Counter(item.groups["label"] for item in first.shot_pool) == {"command": 16, "information": 16}


def test_generated_scenes_are_scored_on_clear_cells_only_and_say_so(cli):
    run = cli.eval("cards", "baseline:full-hands")
    assert (run["n"], run["accuracy"], run["requests"]) == (120, 1, 480)
    assert {value: cell["n"] for value, cell in run["groups"]["label"].items()} == {"command": 60, "information": 60}
    effects = {row[0]: row[2] for row in run["analyses"][1]["rows"]}
    assert effects["effect of Full Hands"] > 0.8 and effects["effect of Explicit Goal"] == pytest.approx(0, abs=1e-9)
    out = cli.ok("study", "commands", "--repeats", 1)
    assert "labelled by rule" in out and "labelled by rule" in run["notes"][0] and "published" not in out


def test_unlabelled_scenes_teach_no_baseline(cli):
    assert cli.eval("cards", "baseline:majority")["labels"] == {"A": 0.5, "B": 0.5}
    effects = [row[2] for row in cli.eval("cards", "baseline:majority")["analyses"][1]["rows"]]
    assert effects == pytest.approx([0.5] * 4 + [0] * 2)


def test_effects_equal_a_clustered_regression():
    rng = np.random.default_rng(0)
    drawn = [(f"g{n % 9}", list(CELLS)[rng.integers(4)], rng.random()) for n in range(50)]
    scores = [
        ItemScore(
            id=str(n),
            features=dict(zip(FEATURES, cell, strict=True)),
            score=0,
            credits=[0],
            chance=0.5,
            gold="",
            chosen={"command": p, "information": 1 - p},
            cluster=game,
        )
        for n, (game, cell, p) in enumerate(drawn)
    ]
    games, cells, shares = map(np.array, zip(*drawn, strict=True))
    groups = np.unique(games, return_inverse=True)[1]
    fit = sm.OLS(shares, sm.add_constant(cells * 1.0)).fit(cov_type="cluster", cov_kwds={"groups": groups}, use_t=True)
    rows = to_dicts(effect_table(scores))[-2:]
    assert [row["command"] for row in rows] == pytest.approx(fit.params[1:])
    assert np.array([row["95% CI"] for row in rows]) == pytest.approx(fit.conf_int()[1:])
    assert "too few" in effect_table(scores[:1]).notes[0]


@pytest.mark.parametrize("header", [HEADER, ["", "", "", "", *HEADER[4:]]], ids=["named", "by place"])
def test_the_authors_format(cli, header):
    items = find_task("cards").load(Settings(data=write_rows("g.csv", [header, *game(1)[1:]]))).items
    assert [(item.speaker, cell_of(item), item.options[item.gold].kind) for item in items] == [
        ("Player 1", (True, True), "command"),
        ("Player 1", (True, False), "information"),
        ("Player 2", (False, True), "command"),
        ("Player 2", (False, False), "information"),
    ]
    assert (
        items[0].context == "Player 2: hearts, in game 1?\n(Player 1 holds 2H, 3H, 4H; Player 2 holds no known card.)"
    )
    assert "single game" in cli.ok("study", "commands", "--data", "g.csv", "--repeats", 1)


def test_the_study_on_a_folder_of_games(cli):
    Path("games").mkdir()
    Path("games/.DS_Store").write_bytes(b"\0")
    for number in range(10):
        write_rows(f"games/{number}.csv", game(number))
    rows = rows_by(tables_of(cli, "study", "commands", "--data", "games", "--repeats", 2)["f1"], "model")
    assert [rows[name]["F1"] for name in ("random", "Explicit Goal", "Full Hands", "both")] == [0.5, 0.5, 1, 1]
    assert rows["Full Hands"]["published"] == 0.823
    runs = [cli.eval("cards", f"baseline:{name}", "--data", "games") for name in ("explicit-goal", "commands")]
    assert [(run["n"], run["accuracy"]) for run in runs] == [(40, 0.5), (40, 1)]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"POINTER": "yes"}, "'POINTER'.*does not say who acted"),
        ({"P1_KNOW": ""}, "'P1_KNOW'.*the card meant"),
        ({"P1_HAND": "2H,3H"}, "'P1_HAND'.*is not a card"),
        ({"P2_HAND": "2H;3H;4H;6H"}, "3 cards at most"),
        ({"agent": "Ann"}, "is not a player"),
        ({"action": "PLAYER_MOVE"}, "not a chat message"),
        ({"POINTER": ""}, "has a POINTER"),
        ({}, "both commands and other statements"),
    ],
)
def test_bad_games(cli, cells, message):
    data = write_rows("g.csv", [HEADER, row("5H is here", **{"P1_KNOW": "EXISTS(5H)", "POINTER": "P2:3"} | cells)])
    assert re.search(message, cli.error("study", "commands", "--data", data))
