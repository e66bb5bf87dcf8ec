"""Small synthetic failures, reduced for real against the fake model."""

import json
from pathlib import Path

from tests.support.model_server import ModelServer, fails_with
from tests.support.packages import make_reduction

CAUSE = "Cancel every late parcel."
NOISE = "Gift wrapping costs two euros."
QUESTION = "Where is my parcel?"
FAKE_KEY = "sk-" + "proj-" + "Zq7Lm2Xc9Vb4Nn8Kd3Wp5Rt1"
"""Made up, and in parts so that scanners leave this repository alone."""


def chat(system=f"{NOISE} {CAUSE}", question=QUESTION, **settings):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
    return {"model": "small", "messages": messages, **settings}


def reduction_of(request=None, behave=None, predicate="contains:cancelled", **options):
    path = Path("request.json")
    path.write_text(json.dumps(request or chat()))
    with ModelServer(behave or fails_with(CAUSE), max_n=10) as model:
        return make_reduction(path, predicate, base_url=model.base_url, **options)


def package_of(*arguments, folder="reproducer", **options):
    package = reduction_of(*arguments, **options).package
    package.write(folder)
    return package


def passable(*arguments, **options):
    """The package is marked so, as if the user had named a good reply that asks for nothing."""
    package = package_of(*arguments, **options)
    edit("reproducer/result.json", lambda result: result.update(fair=True))
    return package


def edit(path, change):
    document = json.loads(Path(path).read_text())
    change(document)
    Path(path).write_text(json.dumps(document))
