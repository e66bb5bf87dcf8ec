"""Traces from real tracers, each beside the request that its application sent to a mock."""

import json
from dataclasses import dataclass

import pytest

from mincontext_core.base.errors import InputError
from mincontext_core.trace.loading import load_trace
from tests.importing.faithful import differences
from tests.support.programs import ROOT

CORPUS = ROOT / "tests" / "data" / "corpus"


@dataclass
class Case:
    name: str

    def __post_init__(self):
        folder = CORPUS / self.name
        self.export = next(folder.glob("export.*"))
        self.wire = json.loads((folder / "wire.json").read_bytes())
        self.about = json.loads((folder / "case.json").read_bytes())
        self.refusal = self.about.get("expect_error")

    def check(self, ref, **options):
        """Asserts that `ref` gives this case's request, or its refusal."""
        if self.refusal:
            with pytest.raises(InputError, match=f"(?i){self.refusal}"):
                load_trace(ref, **options)
            return None
        trace = load_trace(ref, **options)
        assert list(differences(self.wire, trace.request, self.about["unrecorded"])) == []
        assert trace.api == self.about["api"]
        assert trace.source.call_id == self.about["call_id"]
        assert sum(label.kind == "document" for label in trace.labels) == self.about["documents"]
        assert trace.reply is not None
        return trace


def cases(*platforms):
    names = (path.parent.relative_to(CORPUS) for path in sorted(CORPUS.glob("*/*/case.json")))
    chosen = [name.as_posix() for name in names if not platforms or name.parts[0] in platforms]
    return [pytest.param(Case(name), id=name) for name in chosen]
