import json

import pytest
from click.testing import CliRunner

from jaxfault import InputError, get_model
from jaxfault.cli import main
from jaxfault.experiment.choices import choose_models, choose_seeds
from jaxfault.models import MODELS


@pytest.mark.parametrize(
    ("name", "settings", "published"),
    [
        ("cnn1d", {}, 193_941),
        ("bilstm", {}, 164_117),
        ("transformer", {}, 71_701),
        ("cnn-kan", {}, 260_885),
        ("cnn-transformer-mlp", {}, 459_413),
        ("cnn-transformer-mlp-matched", {}, 526_613),
        ("ctkan", {}, 526_101),
        ("ctkan", {"grid": 3}, 507_029),
        ("ctkan", {"grid": 7}, 545_173),
        ("ctkan", {"grid": 10}, 573_781),
        ("ctkan", {"kernel_size": 5}, 637_205),
        ("ctkan", {"kernel_size": 7}, 748_309),
    ],
)
def test_parameter_counts_are_the_papers(name, settings, published):
    assert get_model(name).with_settings(**settings).count_params(50, 21) == published


def test_the_command_lists_every_model():
    records = json.loads(CliRunner().invoke(main, ["models", "--json"]).stdout)
    assert [record["name"] for record in records] == list(MODELS)
    assert records[0] == {"name": "ctkan", "description": MODELS["ctkan"].description, "params": 526_101}


def test_settings_are_read_from_text_and_reach_only_the_models_that_have_them():
    ctkan, cnn = choose_models("CTKAN, cnn1d", {"grid": "7", "learning_rate": ".0003"}, quick=False)
    assert (ctkan.options, cnn.options) == ({"grid": 7}, {})
    assert ctkan.recipe.learning_rate == cnn.recipe.learning_rate == 3e-4
    assert get_model("sau-pga").with_settings(attention="false").options == {"attention": False}


def test_quick_is_a_fixed_number_of_steps_on_every_tenth_window():
    (model,) = choose_models("ctkan", {}, quick=True)
    assert (model.recipe.steps, model.recipe.stride) == (300, 10)


def test_borrowed_weights_are_trained_first_with_the_same_settings():
    source, borrower = choose_models("sau-pga-no-sa,sau-pga", {"hidden": 8}, quick=True)
    assert (source.name, borrower.weights_from) == ("sau-pga", source)
    assert source.options == {"hidden": 8}


@pytest.mark.parametrize(
    ("models", "settings", "message"),
    [
        ("ctkn", {}, "Did you mean 'ctkan'"),
        ("", {}, "No model"),
        ("ctkan", {"gird": 3}, "Did you mean 'grid'"),
        ("cnn1d", {"grid": 3}, "Unknown setting 'grid'"),
        ("ctkan", {"grid": "many"}, "grid cannot be 'many'"),
        ("ctkan", {"grid": "0"}, ">= 1"),
        ("ctkan", {"dropout": "1"}, "dropout cannot be"),
        ("ctkan", {"learning_rate": "nan"}, "learning_rate cannot be"),
        ("ctkan", {"precision": "half"}, "Choose from: float32"),
        ("ctkan", {"epochs": 3, "steps": 5}, "both set the length"),
    ],
)
def test_bad_choices_are_refused(models, settings, message):
    with pytest.raises(InputError, match=message):
        choose_models(models, settings, quick=False)


@pytest.mark.parametrize("seeds", [0, -1, 10**12, [], [-3], [1.5]])
def test_bad_seeds_are_refused(seeds):
    with pytest.raises(InputError, match="eeds"):
        choose_seeds(seeds)
