"""The figures of "Text Classification of Conversational Implicatures Based on Lexical Features"."""

from harness.studies.lexical.indices import INDICES
from harness.studies.lexical.significance import Disagreements, Outcomes

WITH_QUESTION, REPLY_ALONE = "with the question", "reply alone"

PER_CLASS = 300
COEFFICIENTS = {"WRDFRQmc": 0.290, "DESWLltd": -0.256, "DESWLlt": 0.182, "WRDFRQc": 0.136, "DESWLsyd": -0.108}
KEPT = {
    WITH_QUESTION: [name for name in INDICES if name not in ("WRDAOAc", "WRDCNCc", "LDVOCD")],
    REPLY_ALONE: list(COEFFICIENTS),
}
FOLD_ACCURACY = {WITH_QUESTION: (0.640, 0.580, 0.600, 0.540), REPLY_ALONE: (0.573, 0.660, 0.580, 0.613)}
OUTCOMES = {
    WITH_QUESTION: Outcomes(178, PER_CLASS, 176, PER_CLASS),
    REPLY_ALONE: Outcomes(173, PER_CLASS, 191, PER_CLASS),
}
DISAGREEMENTS = Disagreements(54, 38, 49, 53, 2 * PER_CLASS)

# The rows of the George-Mamidi test and dev files that are not among the author's 600 items, as released with a
# companion paper at github.com/Albert-Dillon/CompImplicature. That this paper used the same is likely, not certain.
_UNUSED_TEST_ROWS = (
    4, 13, 18, 23, 27, 33, 38, 40, 41, 42, 43, 45, 47, 48, 49, 50, 51, 56, 67, 71, 86, 91, 93, 97, 98, 119, 122, 123,
    124, 129, 135, 144, 150, 153, 155, 162, 165, 168, 174, 176, 177, 182, 194, 196, 199, 205, 209, 211, 213, 214, 226,
    227, 231, 241, 246, 255, 267, 274, 284, 290, 295, 309, 314, 316, 321, 323, 325, 334, 336, 341, 350, 354, 361, 366,
    372, 373, 393, 408, 415, 416, 422, 424, 435, 442, 465, 467, 473, 477, 478, 485, 499, 502, 503, 514, 540, 542, 551,
    561, 564, 569, 573, 576, 578,
)  # fmt: skip
_UNUSED_DEV_ROWS = (12, 19, 20, 21, 26, 39, 41, 45, 68, 75, 77, 83, 90, 106, 109)
UNUSED_IDS = {f"{row:03}" for row in _UNUSED_TEST_ROWS} | {f"dev-{row:03}" for row in _UNUSED_DEV_ROWS}
