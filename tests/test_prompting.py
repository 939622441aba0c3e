"""Option orders, shots and templates."""

from collections import Counter
from dataclasses import replace
from math import factorial
from pathlib import Path

import pytest
from conftest import records_of
from hypothesis import given
from hypothesis import strategies as st

from harness import Benchmark, InputError, Item, Option, Settings, Task, classes
from harness.prompts.planning import load_benchmark, plan
from harness.prompts.rendering import option_orders, place_shots
from harness.prompts.selection import draw_shots, sample


def item(id="x", count=4, pinned=0, context="c"):
    options = [Option(f"o{i}", "distractor" if i else "correct", pinned=i >= count - pinned) for i in range(count)]
    return Item(id, context, "u", options)


def job(items, **settings):
    task, settings = Task(name="t", load=lambda _: Benchmark(items)), Settings(**settings)
    return plan(task, load_benchmark(task, settings), settings, "logits")


@given(st.text(min_size=1), st.integers(2, 5), st.integers(0, 1), st.integers(0, 9))
def test_rotations_put_every_option_in_every_place_once(id, count, pinned, seed):
    subject, movable = item(id, count, pinned), count - pinned
    rotations, everything = (option_orders(subject, seed, wanted) for wanted in (None, "all"))
    assert all(sorted(place) == list(range(movable)) for place in list(zip(*rotations, strict=True))[:movable])
    assert len(set(everything)) == len(everything) == factorial(movable)
    assert all(order[movable:] == tuple(range(movable, count)) for order in everything)
    assert option_orders(subject, seed, 1) == rotations[:1] == everything[:1]


def test_a_single_order_does_not_favour_a_letter():
    places = Counter(option_orders(item(str(id)), 0, 1)[0].index(0) for id in range(2000))
    assert all(430 < count < 570 for count in places.values())


@given(st.integers(1, 20), st.integers(0, 99))
def test_shots_are_balanced_over_classes_and_letters(count, seed):
    pool = [Item(str(i), "c", "u", classes(("yes", "no"), "yes" if i < 10 else "no")) for i in range(50)]
    assert abs(2 * sum(shot.gold for shot in draw_shots(pool, count, seed)) - count) <= 1
    places = Counter(order.index(0) for _, order in place_shots([item(str(i)) for i in range(count)], seed))
    assert max(places.values()) - min(places[place] for place in range(4)) <= 1


def test_held_out_shots_and_their_partners_are_not_scored(cli, tiny):
    summary = cli.eval("flip", tiny, "--shots", 2, "--orders", 1)
    prompts = [record["prompt"].split("\n\n") for record in records_of(summary)]
    (shots,) = {"".join(parts[1:-1]) for parts in prompts}
    assert summary["n"] == 92
    assert not any(parts[-1].splitlines()[1] in shots for parts in prompts)


def test_limit_is_a_seeded_sample_and_not_the_first_items():
    items = [item(f"{id:02}") for id in range(50)]
    first, again, other = ([i.id for i in job(items, limit=5, seed=seed).items] for seed in (0, 0, 1))
    assert first == again != other
    assert first != [i.id for i in items[:5]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_users_template_never_evaluates_item_text(tmp_path, encoding):
    file = tmp_path / "mine.txt"
    file.write_bytes("请选择 {{one}}.\r\n---\r\n{context}\r\n{options}\r\nAnswer:\r\n".encode(encoding))
    hostile = "{utterance} {0.__class__} {{ 7*7 }} %s"
    assert (
        job([item(context=hostile)], prompt=file).requests[0].prompt.startswith(f"请选择 {{one}}.\n\n{hostile}\nA. o")
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{contxt} {options}", "Did you mean 'context'"),
        ("{context.__class__} {options}", "Unknown field"),
        ("{context:>999999} {options}", "Unknown field"),
        ("{context {options}", "unmatched brace"),
        ("Nothing here", "shows nothing of the item"),
    ],
)
def test_a_faulty_template_is_an_error(cli, tiny, text, message):
    Path("mine.txt").write_text(text)
    assert message in cli.error("eval", "--task", "flip", "--model", tiny, "--prompt", "mine.txt")


@pytest.mark.parametrize(
    ("items", "settings", "message"),
    [
        ([item(), item()], {}, "needs an id of its own"),
        ([Item("x", "c", "u", [Option("a"), Option("b")])], {}, "exactly one"),
        ([Item("x", "c", "u", [Option("a", "correct"), Option("a")])], {}, "same option twice"),
        ([item(count=12)], {"orders": "all"}, "over the limit"),
        ([item()], {"shots": 1}, "leave no items"),
    ],
)
def test_faulty_items_are_refused(items, settings, message):
    with pytest.raises(InputError, match=message):
        job(items, **settings)


@given(st.lists(st.integers(1, 6), min_size=1, max_size=30), st.integers(1, 60), st.integers(0, 9))
def test_a_sample_takes_whole_clusters_and_is_part_of_every_larger_one(sizes, limit, seed):
    items = [replace(item(f"{c}-{n}"), cluster=str(c)) for c, size in enumerate(sizes) for n in range(size)]
    small, large = (sample(items, size, seed) for size in (limit, limit + 3))
    assert min(limit / 2, len(items)) <= len(small) <= limit
    assert {i.id for i in small} <= {i.id for i in large}
    if limit >= 12:
        assert all(count == sizes[int(cluster)] for cluster, count in Counter(i.cluster for i in small).items())


def test_near_copies_of_an_item_stay_out_of_its_shots():
    scenes = ["Will you come to the party tonight?", "Is the soup any good?", "Did Ana pass her exam?"]
    items = [item(f"i{n}", context=scene) for n, scene in enumerate(scenes)]
    copies = [item("c0", context="Wil you come to the party tonight"), item("c1", context="IS THE SOUP ANY GOOD!")]
    for seed in range(8):
        task = Task(name="t", load=lambda _: Benchmark(items, shot_pool=[*copies, item("fresh", context="Rain?")]))
        settings = Settings(shots=1, seed=seed)
        assert "Rain?" in plan(task, task.load(settings), settings, "logits").requests[0].prompt
        held_out = job([*items, *copies], shots=1, seed=seed)
        assert all(r.prompt.lower().count(word) < 2 for r in held_out.requests for word in ("party", "soup"))
