import pytest

from tests.platforms import targets
from tests.support.packages import make_package


@pytest.fixture(scope="session")
def demo_package():
    return make_package(good="words:Thursday")


@pytest.fixture(
    params=[
        targets.LangSmith,
        targets.Langfuse,
        pytest.param(targets.Phoenix, marks=pytest.mark.phoenix),
    ]
)
def target(request, pauses):
    return request.param(request.getfixturevalue(request.param.name))


@pytest.fixture
def package(demo_package, target):
    """The example's reduction, as if its trace had come from the target."""
    return targets.edited(demo_package, source=target.source)
