import pytest

from mincontext_core.base.errors import InputError
from mincontext_core.search.settings import SearchSettings


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"dept": "word"}, "dept is not a search setting.*depth"),
        ({"min_rate": 20}, "min_rate: .*less than 1"),
        ({"trials": 5}, "threshold of 8 needs at least as many trials"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        SearchSettings(**settings)


def test_stored_settings_may_have_newer_fields_and_errors_name_their_file():
    assert SearchSettings.parse({"newer": 1, "rounds": 2}, "result.json").rounds == 2
    with pytest.raises(InputError, match=r"^result\.json: rounds"):
        SearchSettings.parse({"rounds": 0}, "result.json")
