"""Uses of modal verbs, labelled by the people who made MoVerb and the MASC senses."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from harness import Download

_MOVERB = Download(
    "modal/moVerb_all.jsonl",
    "https://raw.githubusercontent.com/minnesotanlp/moverb/edc8b6e90e2a9973663fa88b01d818b4ccbfbf29/data/moVerb_all.jsonl",
    "1ff9d55016cff0db0e8ea704dea94a7ae6f140064ddf6690688b6056bc4cbbbf",
)
_MASC = (
    "https://raw.githubusercontent.com/amarasovic/modal-sense-classifcation/848ff6a0de85cfba16f77c5a965a786c4d3063c4"
)
_MASC_GENRES = {
    "blog": "58623ed433a6da669b59cc1033b9818dbdef086dddc3c2d1a685e257639b6493",
    "court-transcript": "1a34dcbcc49660dfe895f907f22032971d928f6a1b08e5ae0763bba69bf6ebf7",
    "debate-transcript": "4a68cd39c8a09022b02b131327be63c32baaceeff65323b5c718aa655c2e0516",
    "email": "2baddc8a9ca3112153816c6ef795389689ba58fcef25a5ee23f8fef1e547afe8",
    "essays": "fb9c45930c2ea6554470dd35f1bc9c9e3e452ad40982ac0d5409147a336f4199",
    "face-to-face": "4cf625f443b196292d5b18faf29afa9cbc2470fcc01c620f65a32bb957617870",
    "ficlets": "c118d527141dd3e761d1080d8bcf3c1fdb19c75d5568430d974cff34f9445beb",
    "fiction": "1f9103829f649f67282cf84b5e93a3b1b6fb0622b3873fdb7a77fb6e32340881",
    "govt-docs": "5dcbfa468671721046dd71594df2b87ca010f7524a87cca37184903e7f9164b1",
    "jokes": "a31ddd7a9af895537110345dc054d62975997ffb30394d1300b7547d9bcaee37",
    "journal": "45f5f81a2af26d7ef0cf7a7c993d5e15ca24bdf9050de80b773b3198a6be3406",
    "letters": "c578b39f099fa580a1968013cc2880d46b18dc32968d8c23d834af96d3a8aa7d",
    "movie-script": "b022918a20f02dc8b288e2596b5b21bfe5a0beda16bacd11ef1297b1f22f39c6",
    "newspaper": "7858bda95cf6930cff71a9a46e44dbccc825fb7fe347a2e5763f9d080672773e",
    "non-fiction": "fc9e564e74efc6685b94a346d21bbe0bfaa836e778f4675e6d30674b1fe8eb79",
    "technical": "abee53a6eae4aee8c88b8528524288179db1981c8939f771fd47c5598a9c392f",
    "travel-guides": "cd83549963f42c8bd5f4004b4844f8a287d602b672e53c8d9461a704a969d830",
    "twitter": "5dd984eb6aae9bcce57fb8c51134a5fb677241ec6200e83caa99fd6340efa7a5",
}
_MASC_SENSES = {"de": "deontic", "ep": "epistemic"}


class Use(NamedTuple):
    id: str
    corpus: str
    verb: str
    text: str
    sense: str


def modal_uses() -> Iterator[Use]:
    for number, line in enumerate(_MOVERB.read().splitlines(), 1):
        row = json.loads(line)
        # Several labels mean that the three annotators had no majority.
        if len(senses := row["res"]["palmer"]) == 1 and senses != ["unknown"]:
            yield Use(f"moverb-{number:04}", "MoVerb", row["mv"], " ".join(row["utt"].split()), senses[0])
    for genre, sha256 in _MASC_GENRES.items():
        name = f"{genre}__must.txt"
        for number, line in enumerate(
            Download(f"modal/{name}", f"{_MASC}/data/MASC/{name}", sha256).read().splitlines(), 1
        ):
            text, sense = line.decode().split("\t")
            yield Use(f"masc-{genre}-{number:02}", "MASC", "must", text.strip(), _MASC_SENSES[sense])
