"""Implicit discourse relations: how two passages relate when no connective joins them."""

from dataclasses import replace

from harness import Benchmark, Download, Settings, Task, confusion_table, f1_table, load_template

DATA = "https://raw.githubusercontent.com/disrpt/sharedtask2025/30efe3716d6ff31ef583ab0103caccffba78286c/data"
CORPORA = {"gum": "GDTB", "gentle": "GENTLE", "tedm": "TED-MDB"}
FILES = {
    ("gum", "dev"): "263d8f57034d68bdf231dc3be3fe8b7a6830e64e873dc7e24ad47350cee0e0a3",
    ("gum", "test"): "b550556c8a84b7605595f26a9816bce280090bd968961e5ef4bf8ee925fd6a47",
    ("gentle", "test"): "046872b3e2f24986f34672b3dfc9a63d46fa0723691ee53257fb8e50563696d7",
    ("tedm", "dev"): "f7eb20d57739c90e949190cd16004367d822bcb635e55b1f09f64cd4ee871087",
    ("tedm", "test"): "ae6a76b62c7c4d688641af4088e25f26f7c85d3d2d873afb442226c2384be440",
}


def load(settings: Settings) -> Benchmark:
    from .reader import read_relations, read_rels

    templates = [load_template("discourse")]
    if settings.data:
        return replace(read_relations(str(settings.data)), templates=templates)
    items = []
    for (corpus, part), sha256 in FILES.items():
        name = f"eng.pdtb.{corpus}_{part}.rels"
        text = Download(f"discourse/{name}", f"{DATA}/eng.pdtb.{corpus}/{name}", sha256).text()
        items += [replace(item, groups={"corpus": CORPORA[corpus]}) for item in read_rels(name, text).items]
    return Benchmark(items, templates)


task = Task(
    name="discourse",
    load=load,
    description="Name the relation between two passages that no connective joins",
    size=1626,
    groups=("corpus",),
    licence="CC BY 4.0; texts vary",
    source="https://github.com/disrpt/sharedtask2025",
    citation="GDTB, GENTLE and TED-MDB, as released for DISRPT 2025",
    takes_data=True,
    fixed_format=True,
    analyses=[f1_table, confusion_table],
)
