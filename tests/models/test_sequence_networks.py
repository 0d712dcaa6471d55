"""`sasrec`, `gru4rec` and `caser`, against their equations."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from pydantic import ValidationError
from torch import nn
from torch.nn import functional

from recspark.models.deep.candidates import draw_candidates
from recspark.models.deep.network import Network
from recspark.models.deep.sequence import softmax
from recspark.models.deep.sequence.dropout import Dropout
from recspark.models.deep.sequence.gru4rec import Recurrence
from recspark.models.deep.sequence.models import Caser, GRU4Rec, SASRec
from recspark.models.deep.sequence.packing import Packed, Sequences
from recspark.models.ratings import Events, Ratings, starts_from
from tests.samples import fitted, ratings_of, taste_frame

KINDS = [SASRec, GRU4Rec, Caser]
SMALL = ratings_of(taste_frame(40, 24))
DAY = 86_400


def small(kind, **changes):
    return kind(**{"factors": 16, "length": 6, "epochs": 2, "batch_size": 128, "device": "cpu"} | changes)


def events_of(*users):
    """Each user is a list of (item, time)."""
    items, times = np.array([event for user in users for event in user]).T
    starts = starts_from(np.array([len(user) for user in users]))
    return Events(starts, items.astype(np.int32), np.ones(len(items), np.float32), times.astype(float))


def histories_of(*users):
    """Each user is a list of (item, stars, day)."""
    user, item, stars, day = np.array([(n, *event) for n, events in enumerate(users) for event in events]).T
    return replace(Ratings.from_arrays(user, item, stars, day * DAY, (1, 5)), n_items=SMALL.n_items)


def answers(model, histories):
    users = np.arange(histories.n_users)
    return model.scorer(fitted(model, SMALL), SMALL).given(histories, users).score(users)


def untrained(kind, **changes):
    torch.manual_seed(0)
    return small(kind, **changes).network(SMALL).eval()


def states_of(network, items, carry):
    return network.states(Packed(torch.tensor([items]), torch.tensor([carry], dtype=torch.float32)))[0]


def walks(users=200, items=30, steps=8):
    """From a start of their own, each user goes round the items in steps of 1 or of 7."""
    user, step = (axis.ravel() for axis in np.indices((users, steps)))
    item = (np.random.default_rng(0).integers(0, items, users)[user] + step * np.where(user % 2, 1, 7)) % items
    is_last = step == steps - 1
    return Ratings.from_arrays(user[~is_last], item[~is_last], np.ones((~is_last).sum()), step[~is_last]), item[is_last]


@pytest.mark.parametrize(("negatives", "precision"), [(0, "float32"), (10, "bfloat16")])
@pytest.mark.parametrize("kind", KINDS)
def test_it_learns_what_only_the_order_of_two_events_tells(kind, negatives, precision):
    train, following = walks()
    model = small(kind, factors=32, epochs=12, dropout=0, learning_rate=0.01, negatives=negatives, precision=precision)
    best = model.scorer(fitted(model, train), train).score(np.arange(train.n_users)).argmax(1)
    assert (best == following).mean() > 0.9


@pytest.mark.parametrize("kind", KINDS)
def test_a_state_depends_on_earlier_events_and_on_no_later_one(kind):
    network, carry = untrained(kind), [0, 1, 1, 1, 1]
    usual, changed = states_of(network, [1, 2, 3, 4, 5], carry), states_of(network, [1, 2, 9, 4, 5], carry)
    assert (usual != changed).any(1).tolist() == [False, False, True, True, True]


@pytest.mark.parametrize("kind", KINDS)
def test_a_packed_row_gives_what_each_sequence_gives_alone_or_padded(kind):
    network = untrained(kind)
    packed = states_of(network, [1, 2, 3, 4, 5, 6], [0, 0.5, 0, 0, 1, 0.25])
    alone = [([1, 2], [0, 0.5]), ([3], [0]), ([4, 5, 6], [0, 1, 0.25])]
    torch.testing.assert_close(packed, torch.cat([states_of(network, *each) for each in alone]))
    torch.testing.assert_close(packed[3:], states_of(network, [0, 0, 4, 5, 6], [0, 0, 0, 1, 0.25])[2:])


@pytest.mark.parametrize("kind", KINDS)
def test_a_score_is_the_softmax_of_cosines_with_the_state_after_the_last_events(kind, monkeypatch):
    monkeypatch.setattr("recspark.models.deep.sequence.network.EVENTS_AT_ONCE", {"cpu": 20})
    network, events = untrained(kind, length=9, temperature=0.2), SMALL.events
    users = torch.randperm(SMALL.n_users)
    for user, scores in zip(users, network.score(users), strict=True):
        items = events.items[events.starts[user] : events.starts[user + 1]][-9:].tolist()
        state = states_of(network, items, [0] + [1] * (len(items) - 1))[-1]
        expected = (functional.cosine_similarity(state, network.items.weight) / 0.2).log_softmax(0)
        torch.testing.assert_close(scores, expected, atol=1e-4, rtol=0)


def test_attention_is_pytorchs_with_a_bias_for_each_lag_and_the_log_of_the_fade():
    encoder, x = untrained(SASRec, heads=2, blocks=1).encoder, torch.randn(1, 4, 16)
    (block,) = encoder.blocks
    nn.init.normal_(block.lag_bias)
    clock, bias = torch.tensor([0.0, 1, 1, 3]), torch.full((2, 4, 4), -torch.inf)
    for t, u in torch.tril_indices(4, 4).T:
        bias[:, t, u] = block.lag_bias.view(2, -1)[:, t - u] + (0.5 ** (clock[t] - clock[u])).log()
    q, k, v = (part.view(4, 2, 8).transpose(0, 1) for part in block.project(x[0]).chunk(3, 1))
    y = x[0] + block.join(functional.scaled_dot_product_attention(q, k, v, bias).transpose(0, 1).flatten(1))
    torch.testing.assert_close(encoder(x, torch.tensor([[0, 0.5, 1, 0.25]]))[0], encoder.norm(y + block.feed(y)))


def test_the_recurrence_and_its_gradient_are_those_of_pytorchs_cell():
    torch.manual_seed(0)
    cell, x = nn.GRUCell(3, 4, bias=False).double(), torch.randn(5, 2, 3).double()
    carry, outer = torch.rand(5, 2, 1).double() * (torch.rand(5, 2, 1) > 0.3), torch.randn(5, 2, 4).double()
    states = [torch.zeros(2, 4).double()]
    for t in range(5):
        states.append(cell(x[t], states[-1] * carry[t]))
    ours, theirs = Recurrence.apply(x @ cell.weight_ih.T, carry, cell.weight_hh.T), torch.stack(states[1:])
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(each, cell.parameters(), outer) for each in (ours, theirs)))


def test_the_filters_are_convolutions_of_the_faded_window():
    encoder, x = untrained(Caser, length=3).encoder, torch.randn(1, 5, 16)
    window = encoder.first(x[0, [4, 3, 2]]) * torch.tensor([[1], [0.5], [0.125]])
    features = [
        functional.conv2d(window[None], each.weight.view(len(each.weight), 1, -1, 16), each.bias).relu().amax((1, 2))
        for each in encoder.horizontal
    ]
    expected = encoder.out(torch.cat([*features, (encoder.vertical @ window).flatten()]))
    torch.testing.assert_close(encoder(x, torch.tensor([[0, 1, 1, 0.25, 0.5]]))[0, -1], expected)


@pytest.mark.parametrize("negatives", [0, 7])
def test_the_loss_and_its_gradient_follow_the_formula(negatives, monkeypatch):
    monkeypatch.setattr(softmax, "LOGITS_AT_ONCE", {"cpu": 1})
    monkeypatch.setattr(softmax, "ROW_STEP", 16)
    network = untrained(SASRec, negatives=negatives, precision="float32", half_life="30d", temperature=0.2)
    rows, targets = batch = next(network.batches(60, np.random.default_rng(0)))
    torch.manual_seed(1)
    ours = network.loss(batch)[1]

    torch.manual_seed(1)
    counted = torch.ones(len(targets.items), SMALL.n_items)
    if negatives:
        drawn, corrections = draw_candidates(network.appeal, negatives)
        counted = counted * torch.zeros(SMALL.n_items).index_put_((drawn,), corrections.exp())
    counted[range(len(counted)), targets.items] = 1
    states = network.states(rows).flatten(0, 1)[targets.places]
    logits = functional.cosine_similarity(states[:, None], network.items.weight, dim=2) / 0.2 + counted.log()
    theirs = functional.cross_entropy(logits, targets.items.long(), reduction="none") @ targets.weights
    torch.testing.assert_close(ours, theirs)
    gradients = (torch.autograd.grad(loss, network.parameters()) for loss in (ours, theirs))
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)


def test_each_item_counts_once_on_average_in_a_sample():
    torch.manual_seed(0)
    appeal, counted = torch.tensor([1.0, 1, 2, 3, 5, 8, 100]), torch.zeros(7)
    for _ in range(4000):
        drawn, corrections = draw_candidates(appeal, 4)
        counted[drawn] += corrections.exp() / 4000
    torch.testing.assert_close(counted, torch.ones(7), atol=0.08, rtol=0)


def test_dropout_drops_its_share_everywhere_and_keeps_the_mean():
    torch.manual_seed(0)
    values = Dropout(0.3)(torch.ones(20_001, 4))
    assert values.unique().tolist() == pytest.approx([0, 1 / 0.7])
    assert (values == 0).float().mean(0).tolist() == pytest.approx([0.3] * 4, abs=0.01)
    assert (Dropout(0.3).eval()(torch.ones(9)) == 1).all()


@pytest.mark.parametrize("width", [1, 2, 3, 50])
def test_each_event_is_predicted_once_from_the_end_of_the_basket_before_its_own(width):
    users = [[(0, np.nan), (1, np.nan), (2, 5), (3, 7), (4, 7), (5, 7)], [], [(6, 7), (7, 8)], [(8, 8), (9, 8)]]
    sequences, random, last_read = Sequences(events_of(*users)), np.random.default_rng(0), Counter()
    for _ in range(20):
        rows, targets = sequences.epoch(width, random)
        assert rows.items.size == width * -(-4 // width)
        read = dict(zip(targets.items.tolist(), rows.items.ravel()[targets.places].tolist(), strict=True))
        assert len(read) == len(targets.items)
        last_read[read.pop(2)] += 1
        assert read == {3: 2, 4: 2, 5: 2, 7: 6}
    assert set(last_read) == {0, 1}, "a basket is read in any order"


def test_nothing_carries_from_one_user_to_the_next():
    users = [[(10 * user + step, step) for step in range(user + 1)] for user in range(8)]
    rows, _ = Sequences(events_of(*users)).epoch(7, np.random.default_rng(0))
    np.testing.assert_array_equal(rows.carry[:, 1:], np.diff(rows.items) == 1)
    assert not rows.carry[:, 0].any()


def test_half_life_weighs_the_targets_and_history_half_life_sets_the_carry():
    events = events_of([(0, 0), (1, DAY), (2, 3 * DAY), (3, 4 * DAY)])
    rows, targets = Sequences(events, "1d", "2d").epoch(3, np.random.default_rng(0))
    np.testing.assert_allclose(targets.weights / targets.weights[-1], [1 / 8, 1 / 2, 1])
    np.testing.assert_allclose(rows.carry, [[0, 0.5**0.5, 0.5]])


@pytest.mark.parametrize("kind", KINDS)
def test_an_old_or_undated_event_fades_from_a_history(kind):
    recent = [(2, 5, 1000), (3, 5, 1001)]
    histories = histories_of(recent, [(1, 5, 0), *recent], [(1, 5, np.nan), (4, 5, np.nan), *recent])
    faded, usual = answers(small(kind, history_half_life="10d"), histories), answers(small(kind), histories)
    np.testing.assert_allclose(faded[1:], faded[[0, 0]], atol=1e-4)
    assert np.abs(usual[1] - usual[0]).max() > 0.01


@pytest.mark.parametrize("kind", KINDS)
def test_only_likes_are_read_and_their_order_matters(kind):
    likes = [(2, 5, 1), (3, 4, 2)]
    scores = answers(small(kind), histories_of(likes, [*likes, (1, 1, 3)], [(3, 4, 1), (2, 5, 2)], [(1, 1, 3)]))
    np.testing.assert_allclose(scores[1], scores[0], atol=1e-5)
    assert np.abs(scores[2] - scores[0]).max() > 0.01
    np.testing.assert_array_equal(scores[3], np.bincount(SMALL.items, SMALL.values >= 3))


def test_repeats_are_events_of_their_own():
    events = events_of([(0, 1), (1, 2), (0, 3), (1, 4)])
    train = replace(Ratings.from_arrays([0, 0], [0, 1], [2, 2], [3, 4]), log=lambda: events)
    ((_, targets),) = small(SASRec).network(train).batches(100, np.random.default_rng(0))
    assert targets.items.tolist() == [1, 0, 1]


def test_a_step_on_only_the_rows_that_a_batch_used_equals_a_step_on_all(monkeypatch):
    model, states = small(SASRec, negatives=4, epochs=1, batch_size=10_000, optimizer="sgd", learning_rate=0.1), []
    for large_table in (0, 1000):
        monkeypatch.setattr(Network, "large_table", large_table)
        states.append(fitted(model, SMALL))
    torch.testing.assert_close(*states)


def test_data_with_nothing_in_order_is_named(caplog):
    fitted(small(SASRec), replace(SMALL, times=np.zeros(len(SMALL))))
    assert "no user has likes at two different times" in caplog.text


def test_heads_must_divide_factors():
    with pytest.raises(ValidationError, match="multiple of heads"):
        SASRec(factors=10, heads=4)
