"""`explain` on the layers, masks and outputs of `transformers`, with tiny random models."""

import numpy as np
import pytest
import torch
import transformers as tf

from puzzle_helpers import PuzzleError, explain
from puzzle_helpers.puzzle import encoder
from puzzle_helpers.tools.explain.model import Model
from puzzle_helpers.tools.explain.submodules import plan_sweep

pytestmark = pytest.mark.filterwarnings("ignore::puzzle_helpers.PuzzleWarning")

ROWS = 200
IDS = torch.randint(3, 50, (ROWS, 6), generator=torch.Generator().manual_seed(0))
EVEN = torch.arange(ROWS) % 2


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def mask(real, length=6):
    return (torch.arange(length) < real).long().repeat(ROWS, 1)


def read(module, inputs, layer, token="mean"):
    with (model := Model(module, inputs)).evaluating():
        return model.read(plan_sweep(model, [layer], token)[0].poolings, False)[0][layer].float()


def convnext(width):
    config = tf.ConvNextConfig(hidden_sizes=[width], depths=[1], num_stages=1, patch_size=1)
    return tf.ConvNextModel(config)


def test_a_channels_first_norm_has_its_channels_as_units():
    model, images = convnext(24), 0.1 * torch.randn(ROWS, 3, 8, 8)
    images[:, 0] += EVEN[:, None, None]
    expected = model.embeddings(images).mean((2, 3))
    assert torch.allclose(read(model, images, "embeddings.layernorm"), expected, atol=1e-5)
    result = explain(model, images, {"red": EVEN})
    assert set(result.verdicts["red"].values()) == {"linear"} and result.tokens


def test_images_that_are_turned_about_and_as_wide_as_their_channels_are_refused():
    with pytest.raises(PuzzleError, match="any axis"):
        read(convnext(8), torch.randn(ROWS, 3, 8, 8), "encoder.stages.0")


def t5():
    sizes = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2}
    config = tf.T5Config(vocab_size=50, decoder_start_token_id=0, **sizes)
    return tf.T5ForConditionalGeneration(config).eval()


SOURCE = {"input_ids": IDS, "attention_mask": mask(5)}


@pytest.mark.parametrize(
    "target",
    [
        {"decoder_input_ids": IDS, "decoder_attention_mask": mask(2)},
        {"decoder_input_ids": IDS},
        {"labels": IDS},
    ],
)
def test_a_decoder_never_gets_the_encoders_mask(target):
    with pytest.raises(PuzzleError, match="pad to different lengths"):
        explain(t5(), target | SOURCE, EVEN)


def test_a_decoder_of_another_length_gets_its_own_mask():
    model = t5()
    inputs = SOURCE | {"decoder_input_ids": IDS[:, :4], "decoder_attention_mask": mask(2, 4)}
    expected = model(**inputs, output_hidden_states=True).decoder_hidden_states[-1][:, 1]
    found = read(model, inputs, "decoder.final_layer_norm", "last")
    assert torch.allclose(found, expected, atol=1e-5)
    expected = model.encoder(**SOURCE).last_hidden_state[:, 4]
    found = read(model, inputs, "encoder.final_layer_norm", "last")
    assert torch.allclose(found, expected, atol=1e-5)


def gpt2(words=50):
    config = tf.GPT2Config(vocab_size=words, n_embd=8, n_layer=1, n_head=2, n_positions=6)
    return tf.GPT2LMHeadModel(config).eval()


def test_left_padding_gets_a_warning_unless_positions_are_given():
    def warned(**inputs):
        inputs["input_ids"] = torch.where(EVEN[:, None] * mask(3) > 0, 1, IDS)
        result = explain(gpt2(), inputs, EVEN, layer="transformer.wte")
        return any("left padding" in line for line in result.warnings)

    left = mask(5).flip(1)
    assert warned(attention_mask=left)
    assert not warned(attention_mask=left, position_ids=(left.cumsum(1) - 1).clamp(0))
    assert not warned(attention_mask=mask(5))


def classifier(**options):
    sizes = {"dim": 8, "n_layers": 2, "n_heads": 2, "hidden_dim": 8}
    config = tf.DistilBertConfig(vocab_size=50, **sizes, **options)
    return tf.DistilBertForSequenceClassification(config).eval()


def test_a_sweep_reads_a_transformer_block_by_block():
    plan = plan_sweep(Model(classifier(), SOURCE), None, "mean")[0]
    blocks = [f"distilbert.transformer.layer.{n}" for n in range(2)]
    assert list(plan.tokens) == ["distilbert.embeddings", *blocks]
    assert "pre_classifier" in plan.poolings and "classifier" in plan.passed and not plan.failed


@pytest.mark.parametrize("as_dict", [True, False])
def test_a_batch_with_labels_gives_the_logits_and_not_the_loss(as_dict):
    model = classifier(return_dict=as_dict)
    model.classifier.bias.data[1] -= model(IDS)[0].diff().median().item()
    says = model(IDS)[0].argmax(1)
    inputs = {"input_ids": IDS, "labels": says}
    result = explain(model, inputs, {"says": says}, layer="classifier", outputs={"says": 1})
    assert result.scores.model.item() > 0.97


def test_a_language_model_answers_through_the_function_that_our_message_advises():
    def pick(output):
        return output.logits[:, -1, 7] - output.logits[:, -1, 9]

    model, options = gpt2(27_000), {"layer": "transformer.ln_f", "token": "last"}
    with torch.no_grad():
        words = model.lm_head.weight
        says = {"seven": model.transformer(IDS)[0][:, -1] @ (words[7] - words[9]) > 0}
    with pytest.raises(PuzzleError, match="162,000 outputs.*outputs= to a function"):
        explain(model, IDS, says, outputs={"seven": 7}, **options)
    result = explain(model, IDS, says, outputs=pick, **options)
    assert result.scores.model.item() == 1 and set(result.verdicts["seven"].values()) == {"linear"}


def test_a_sentence_transformer_is_told_two_ways_that_work():
    model = encoder._load(encoder.DEFAULT_ENCODER, "")
    texts = [f"{n} {'cats' if n % 2 else 'ships'}" for n in range(ROWS)]
    with pytest.raises(PuzzleError, match="SentenceTransformer") as caught:
        explain(model, texts, EVEN)
    encoded, inner = str(caught.value).partition(" pass ")[2].split(", or ")
    scope = {"model": model, "texts": texts}
    for result in [
        explain(eval(encoded, scope), EVEN),
        explain(*eval(inner, scope), EVEN, layer="embeddings"),
    ]:
        assert np.min(result.scores) > 0.95
