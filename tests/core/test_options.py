import pytest

from shardwright import UsageError
from shardwright.options.build import BuildOptions
from shardwright.pipeline.runners.beam_options import split_beam_args


def test_text_and_python_values_mean_the_same():
    typed = {
        "resize": "320x240",
        "split": "Train=80%, test=0.2",
        "shard_size": "1.5MB",
        "classes": "b,a",
        "rename": "image=x",
    }
    values = {
        "resize": (320, 240),
        "split": {"train": 0.8, "test": 0.2},
        "shard_size": 1_500_000,
        "classes": ["b", "a"],
    }
    assert BuildOptions.of(typed) == BuildOptions.of(values | {"rename": {"image": "x"}})


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"resize": "0"}, "--resize 0"),
        ({"resize": 0}, "--resize 0"),
        ({"split": "train=0.8,test=0.1"}, "add up to 1"),
        ({"split": "../x=1"}, "name"),
        ({"augment": "flop"}, "no augmentation 'flop'.*flip"),
        ({"augment": "zoom=2:1"}, "must rise"),
        ({"augment": "rotate=nan"}, "rotate"),
        ({"quality": 101}, "1 to 100"),
        ({"encoding": "gif"}, "original, jpeg"),
        ({"copies": 3}, "--copies does nothing without --augment"),
        ({"fit": "pad"}, "without --resize"),
        ({"shard_size": "1MB", "num_shards": 2}, "contradict"),
        ({"label_pattern": "cat"}, "parentheses"),
        ({"classes": "a,a"}, "twice"),
        ({"max_rejects": "0.05"}, "5%"),
        ({"resise": 3}, "Did you mean resize"),
    ],
)
def test_a_bad_option_is_explained(options, complaint):
    with pytest.raises(UsageError, match=complaint):
        BuildOptions.of(options)


def test_beam_flags_may_stand_anywhere():
    words = ["--runner", "a", "a", "--s3_disable_ssl", "b", "--parallelism=2"]
    assert split_beam_args(words) == (["--runner", "a", "--s3_disable_ssl", "--parallelism=2"], ["a", "b"])


# Beam's --update replaces a streaming job, which a build never is.
@pytest.mark.parametrize("name", [name for name in BuildOptions.declared() if name != "update"])
def test_none_of_our_options_hides_one_of_beams(name):
    with pytest.raises(UsageError, match="Neither"):
        split_beam_args([f"--{name}=1"])
