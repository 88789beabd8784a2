import pickle

import numpy as np
import pytest

import armcore as ac
from armcore.graph.builtin import NAMES, layers
from armcore.graph.evaluate import reference_outputs
from tests.graph.litert_oracle import assert_matches
from tests.graph.sketches import floats

# torchvision's parameter counts, less the one of batch normalisation's two that folds away.
PARAMETERS = {"mobilenet_v2": 3_504_872 - 17_056, "resnet18": 11_689_512 - 4_800}


@pytest.mark.parametrize("name", NAMES)
def test_size_is_the_published_networks(name):
    weighted = [layer for layer in layers(name) if layer.weights is not None]
    assert sum(layer.weights.size + layer.bias.size for layer in weighted) == PARAMETERS[name]


@pytest.mark.parametrize("name", NAMES)
def test_matches_the_reference_in_a_tight_arena(name):
    model, x = ac.builtin_model(name), floats(2, 61, 70, 3)
    assert "seeded weights" in model.name
    logits = model(x)
    assert_matches(logits, reference_outputs(model, {"input": x})["logits"])
    assert np.abs(logits[0] - logits[1]).max() > 1e-2 * np.abs(logits).max()
    plan = model.plan()
    assert plan.output_shapes == ((1, 1000),)
    assert plan.live_size <= plan.arena_size <= 1.25 * plan.live_size


def test_a_pickle_holds_the_seed_and_not_the_weights():
    model, x = ac.builtin_model("mobilenet_v2", seed=3), floats(1, 32, 32, 3)
    data = pickle.dumps(model)
    assert len(data) < 1000
    np.testing.assert_array_equal(pickle.loads(data)(x), model(x))
    assert not np.array_equal(layers("mobilenet_v2", 3)[0].bias, layers("mobilenet_v2")[0].bias)


def test_an_unknown_name_lists_the_known():
    with pytest.raises(ValueError, match="mobilenet_v2, resnet18"):
        ac.builtin_model("vgg")
