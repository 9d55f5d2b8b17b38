import pytest

from askfirst.errors import InputError
from askfirst.records.settings import BOOKKEEPING, FIXED, Settings, fingerprint


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("gamma", "2", "gamma cannot be 2. It should be less than or equal to 1, or 'auto'."),
        ("gamma", "20%", "gamma cannot be '20%'. It should be a number, or 'auto'."),
        ("epochs", 2.5, "epochs cannot be 2.5. It should be a whole number, or 'auto'."),
        ("limit", "all", "limit cannot be 'all'. It should be a whole number, or 0."),
        ("batch_size", "big", "batch_size cannot be 'big'. It should be a whole number, or 'paper'."),
        ("dropout", "some", "dropout cannot be 'some'. It should be a number, or 'base'."),
        ("gamma", True, "gamma cannot be true, as it is no switch. Give it a value."),
        ("limit", False, "limit cannot be false, as it is no switch. Give it a value."),
        ("probes", "maybe", "probes cannot be 'maybe'. It should be true or false."),
    ],
)
def test_a_refused_value_is_told_all_that_the_setting_takes(name, value, message):
    with pytest.raises(InputError) as refusal:
        Settings().updated({name: value})
    assert str(refusal.value) == message


def test_what_is_fixed_and_what_changes_no_result_follow_from_the_fields():
    assert FIXED == ("base", "revision", "format", "begin", "objective", "lora")
    assert sorted(BOOKKEEPING) == ["gradient_checkpointing", "keep_versions", "min_retention", "probes"]


def test_a_word_or_zero_lifts_a_setting():
    given = Settings(gamma=0.3, keep_base=0.1, epochs=3, limit=5, test_limit=5)
    lifting = {"gamma": "auto", "keep_base": "auto", "epochs": "auto", "limit": 0, "test_limit": 0}
    assert given.updated(lifting) == Settings()
    assert given.updated({"gamma": 0}).gamma == 0


def test_numbers_from_a_command_line_are_kept_as_numbers():
    assert Settings().updated({"gamma": "0.3", "epochs": "3"}) == Settings(gamma=0.3, epochs=3)


def test_lora_as_a_switch_means_the_usual_rank_or_the_one_in_force():
    assert [Settings(lora=rank).updated({"lora": True}).lora for rank in (0, 4)] == [16, 4]


def test_the_key_of_unfinished_work_follows_only_what_decides_the_weights():
    assert fingerprint(Settings(keep_versions=9, token_budget=64)) == fingerprint(Settings())
    assert len({fingerprint(one) for one in (Settings(), Settings(method="aqf-rq-plus"), Settings(lr=0.1))}) == 3
