import pytest

from mincontext_core.base.errors import InputError
from mincontext_core.search.settings import SearchSettings


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"dept": "word"}, "dept is not a search setting.*depth"),
        ({"min_rate": 20}, "min_rate: .*less than 1"),
        ({"trials": 5, "threshold": 8}, "threshold of 8 needs at least as many trials"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        SearchSettings(**settings)


def test_stored_settings_may_have_newer_fields_and_errors_name_their_file():
    assert SearchSettings.parse({"newer": 1, "rounds": 2}, "result.json").rounds == 2
    with pytest.raises(InputError, match=r"^result\.json: rounds"):
        SearchSettings.parse({"rounds": 0}, "result.json")


def test_the_threshold_follows_the_trials_unless_it_is_given_or_stored():
    assert [SearchSettings(trials=n).threshold for n in (1, 5, 10, 20)] == [1, 4, 8, 16]
    assert SearchSettings.parse({"trials": 20, "threshold": 8}, "result.json").threshold == 8
