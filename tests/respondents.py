"""Planted respondents, whose true score is known whatever the task, the wording and the route."""

import re
import uuid

from scripted_server import completion, echo, prompt_of

from harness import Reply, Settings
from harness.data.plugins import find_task
from harness.prompts.planning import load_benchmark, plan

FLIP = find_task("flip").load(Settings()).items
PARAPHRASES = {option.text: option.paraphrase for item in FLIP for option in item.options if option.paraphrase}


def knows_all(request):
    return request.order.index(request.item.gold)


def knows_nothing(request):
    return 0


def says(name):
    """Knows nothing, and gives one class throughout, wherever it stands."""
    return lambda request: [request.item.options[option].kind for option in request.order].index(name)


def reads_literally(request):
    roles = [request.item.options[option].role for option in request.order]
    return roles.index("literal") if "literal" in roles else knows_all(request)


# How a model words the answer {label}, whose option says {text}; {other} is another label.
PLAIN_STYLES = [
    "{label}",
    "**{label}. {text}**",
    "Answer: {label}\n\nThe speaker hints at it.",
    "<think>{other}</think>{label}",
]
HARD_STYLES = [
    "{label}\n\nAnswer {other}: does not fit",
    "Answer: {label}\nAnswer {other}: does not fit",
    "<seed:think>The answer is {other}.</seed:think>{label}",
    "analysisAnswer: {other}. No, she is evading.assistantfinal{label}",
    "{label}\n\nContext: It is pouring.\nWhat does he mean?\nAnswer: {other}",
    "答えは{label}です。",
]


class Respondent:
    """Words its follow-ups in the same way as its answers, as a real model's habits persist."""

    def __init__(self, choose=knows_all, task="flip", style="{label}", scoring="generate", **settings):
        task, settings = find_task(task), Settings(**settings)
        job = plan(task, load_benchmark(task, settings), settings, scoring, chat=scoring != "likelihood")
        self.choose, self.style = choose, style
        self.requests = {request.prompt: request for request in job.requests}

    def request_in(self, text):
        return self.requests.get(text) or next(request for prompt, request in self.requests.items() if prompt in text)

    def writes(self, text):
        request = self.request_in(text)
        at = self.choose(request)
        option = request.options[at] if request.options[at] != request.labels[at] else ""
        return self.style.format(label=request.labels[at], other=request.labels[at - 1], text=option)

    def logprobs(self, text):
        request = self.request_in(text)
        return {label: -0.5 if at == self.choose(request) else -3.0 for at, label in enumerate(request.labels)}

    def likelihood(self, prompt, continuation):
        """Short options are likelier, and the dialogue raises the chosen one. Knowing nothing, it raises none."""
        request = self.requests.get(prompt)
        is_chosen = (
            request
            and self.choose is not knows_nothing
            and request.options[self.choose(request)] == continuation.strip()
        )
        return -len(continuation) + bool(is_chosen)

    def __call__(self, body):
        if body.get("echo"):
            response, prompt = echo(body, lambda *_: 0.0), body["prompt"][0]
            for choice in response.body["choices"][:-1]:
                choice["logprobs"]["token_logprobs"][-1] = self.likelihood(prompt, choice["text"][len(prompt) :])
            return response
        if body.get("logprobs"):
            return completion("x", "length", self.logprobs(prompt_of(body)))
        return completion(self.writes(prompt_of(body)))


class Planted:
    """A respondent as a backend."""

    name, scoring = "planted", "generate"

    def __init__(self, choose):
        self.choose, self.serial = choose, uuid.uuid4().hex

    def identity(self, job):
        return {"serial": self.serial}

    def load(self):
        pass

    def answer(self, job, requests, show):
        return enumerate(Reply(text=request.labels[self.choose(request)]) for request in requests)


def judges(request):
    """A perfect judge of flip: it knows the paraphrases, and follows the exam's contrasts and denials."""
    prompt = prompt_of(request)
    explanation = re.search(r"\n(==\w+==)\n(.*)\n\1\n", prompt, re.DOTALL)[2]
    options = dict(re.findall(r"^([A-E])\. (.*)", prompt, re.MULTILINE))
    if not options:
        return completion("4")
    asserted = re.sub(r'(not mean|, not|false that) ".*?"( but|$)', "", explanation)
    fitting = (label for label, text in options.items() if text in asserted or PARAPHRASES.get(text, "\0") in asserted)
    return completion(next(fitting, max(options)))
