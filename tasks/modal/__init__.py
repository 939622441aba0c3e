"""The sense of a modal verb: an obligation, an inference, or an ability or willingness."""

from harness import Benchmark, Item, Settings, Task, classes, confusion_table, f1_table, load_template, short_digest

from .reader import modal_uses

SENSES = {
    "deontic": "An obligation, a permission or advice",
    "dynamic": "An ability or a willingness",
    "epistemic": "A judgement of how likely something is",
}


def load(settings: Settings) -> Benchmark:
    items = [
        Item(
            id=use.id,
            context=use.text,
            utterance=use.verb,
            options=classes(SENSES, use.sense),
            groups={"verb": use.verb, "corpus": use.corpus},
            cluster=short_digest(use.text),
        )
        for use in modal_uses()
    ]
    return Benchmark(items, [load_template("modal")])


task = Task(
    name="modal",
    load=load,
    description="Does a modal verb express obligation, inference or ability?",
    size=4235,
    groups=("verb", "corpus"),
    licence="none stated",
    source="https://github.com/minnesotanlp/moverb; https://github.com/amarasovic/modal-sense-classifcation",
    citation="Owan, Gini and Kang 2023 (MoVerb); Marasović et al. (MASC senses)",
    analyses=[f1_table, confusion_table],
)
