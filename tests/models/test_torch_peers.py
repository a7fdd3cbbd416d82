"""The benchmark's PyTorch models are the same models: equal logits, and equal first steps."""

import jax
import numpy as np
import pytest

from jaxfault import get_model
from jaxfault.layers import tuned_jit
from jaxfault.models import TrainingSample
from jaxfault.training.forward import forward
from jaxfault.training.optimizers import make_plan
from jaxfault.training.step import Trainer

torch = pytest.importorskip("torch")

from benchmarks.peers.torch_models import MODELS, loss_of, optimizer_of  # noqa: E402
from benchmarks.peers.torch_weights import copy_weights  # noqa: E402


@pytest.mark.parametrize("name", MODELS)
def test_the_same_weights_give_the_same_logits_and_steps(name):
    random = np.random.default_rng(0)
    batches, labels = random.normal(size=(5, 16, 12, 7)).astype(np.float32), random.integers(4, size=(5, 16))
    counts = np.array([100, 25, 4, 50])
    model = get_model(name)
    no_dropout = {key: 0.0 for key in ("dropout", "sensor_dropout") if key in model.settings}
    model = model.with_settings(warmup=0.0, schedule="epoch-cosine", **no_dropout)
    network = model.build(4)
    trainer = Trainer(network, model.recipe, make_plan(model.recipe, 10_000), normal=0)
    sample = TrainingSample(batches[0], labels[0], 0, "abcdefg", batches.reshape(-1, 12, 7))
    fitted = network.fit(sample) if hasattr(network, "fit") else {}
    learner = tuned_jit(trainer.start)(0, {}, batches[0], fitted).learner

    peer = MODELS[name](7, 4, **no_dropout)
    copy_weights(name, learner.variables, peer)
    optimizer = optimizer_of(name, peer.parameters())
    class_weights = torch.tensor(counts**-0.5).float() if name == "sau-pga" else None
    our_logits = tuned_jit(
        lambda variables: forward(network, variables, batches[0], "float32", {}, False)[0].logits
    )

    def peer_logits():
        outputs = peer.eval()(torch.tensor(batches[0]))
        return (outputs[0][0] if name == "sau-pga" else outputs).detach().numpy()

    before = peer_logits()
    np.testing.assert_allclose(our_logits(learner.variables), before, atol=2e-5)

    learn = tuned_jit(trainer.learn)
    for windows, truth in zip(batches, labels, strict=True):
        learner = learn(learner._replace(loss_sum=np.float32(0)), windows, truth, counts, jax.random.key(0))
        optimizer.zero_grad()
        loss = loss_of(peer.train(), torch.tensor(windows), torch.tensor(truth), class_weights)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(peer.parameters(), 1.0)
        optimizer.step()
        assert float(learner.loss_sum) == pytest.approx(loss.item(), rel=3e-4)
    after = peer_logits()
    assert np.abs(our_logits(learner.variables) - after).max() < 0.02 * np.abs(after - before).max()
