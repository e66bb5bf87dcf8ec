"""A job that is given a call that worked."""

import json

from tests.service.world import PREDICATE, quick_request
from tests.support.reducing import CAUSE


def test_a_job_compares_with_a_link_and_never_with_a_file(world, service, tmp_path):
    bad = quick_request()
    good = json.loads(json.dumps(bad).replace(CAUSE, "Rule 7b says to wait."))
    link = world.langfuse.link(world.generation(request=good))
    job = service.finished(service.submit(trace=bad, predicate=PREDICATE, against=link))
    assert [each["after"] for each in job["result"]["regression"]["blamed"]] == [CAUSE]
    assert "The change to blame" in service.http.get(f"/jobs/{job['id']}").text

    (file := tmp_path / "good.json").write_text(json.dumps(good))
    job = service.finished(service.submit(trace=bad, predicate=PREDICATE, against=str(file)))
    assert job["status"] == "failed" and "neither a link" in json.dumps(job)
