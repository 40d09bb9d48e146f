"""SAM 2 and DINOv2 run with their real weights, which are downloaded once. LLMDet runs with random ones."""

import sys

import numpy as np
import pytest
import torch
import transformers

from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry.camera import Camera
from crossview_localiser.geometry.mount import Mount
from crossview_localiser.segmentation.sam2 import Sam2GridSegmenter, union_of_rock_sized
from crossview_localiser.settings import Settings
from support import parts, yard


@pytest.fixture(scope="module")
def boulder():
    """A close view of the yard's largest rock."""
    site = yard().renderer.site
    x, y, z = site.rocks.centres[site.rocks.axes[:, 2].argmax()]
    eye = Mount(z + 0.9, 0.55, x=x - 1.5, y=y).base_from_optical
    return yard().renderer.ground(Camera.ideal(320, 240, 0.9), eye, yard().light)


@pytest.fixture(scope="module")
def tiny_llmdet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llmdet")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "rock", "."]
    (folder / "vocab.txt").write_text("\n".join(words))
    text = transformers.BertConfig(
        vocab_size=7, hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32
    )
    vision = transformers.SwinConfig(embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, out_indices=[2, 3, 4])
    sizes = {"d_model": 32, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32, "encoder_layers": 1, "decoder_layers": 2}
    config = transformers.MMGroundingDinoConfig(backbone_config=vision, text_config=text, num_queries=6, **sizes)
    torch.manual_seed(0)
    transformers.MMGroundingDinoForObjectDetection(config).save_pretrained(folder)
    images = transformers.GroundingDinoImageProcessor(size={"shortest_edge": 224, "longest_edge": 320})
    transformers.GroundingDinoProcessor(images, transformers.BertTokenizer.from_pretrained(folder)).save_pretrained(
        folder
    )
    return parts(segmenter="llmdet_sam2", llmdet__model=str(folder)).segmenter


def test_dinov2_finds_a_boulder(boulder):
    mask = parts(segmenter="dinov2").mask(boulder.image)
    assert (mask & boulder.mask).sum() / (mask | boulder.mask).sum() > 0.65


def test_llmdet_gives_clipped_boxes_above_the_threshold_only(tiny_llmdet, boulder, monkeypatch):
    monkeypatch.setattr("crossview_localiser.segmentation.llmdet_sam2.THRESHOLD", 0.0)
    boxes = tiny_llmdet.boxes(boulder.image)
    assert boxes.shape == (6, 4)
    assert 0 <= boxes.min() < boxes.max() <= 1
    monkeypatch.setattr("crossview_localiser.segmentation.llmdet_sam2.THRESHOLD", 1.0)
    assert not tiny_llmdet.chances(boulder.image).any()


def test_sam2_outlines_the_boxes_that_it_is_given(tiny_llmdet, boulder, monkeypatch):
    from scipy.ndimage import find_objects, label

    labels = label(boulder.mask)[0]
    largest = np.bincount(labels[labels > 0]).argmax()
    rows, columns = find_objects(labels)[largest - 1]
    box = torch.tensor([[columns.start / 320, rows.start / 240, columns.stop / 320, rows.stop / 240]])
    monkeypatch.setattr(tiny_llmdet, "boxes", lambda _: box.repeat(2, 1))
    mask, truth = tiny_llmdet.chances(boulder.image) > 0.5, labels == largest
    assert (mask & truth).sum() / (mask | truth).sum() > 0.8


def test_a_grid_of_points_finds_rock_and_not_the_ground(boulder):
    mask = Sam2GridSegmenter(Settings().sam2.model, points=3).chances(boulder.image) > 0.5
    assert (mask & boulder.mask).sum() > 0.8 * mask.sum() > 0


def test_the_size_filter_drops_specks_and_the_whole_ground():
    logits = -torch.ones(3, 64, 64)
    logits[0, 0, 0], logits[1, 10:20, 10:20], logits[2, 30:] = 1, 1, 1
    assert union_of_rock_sized(logits, 64, 64).sum() == 100


def test_a_missing_model_or_extra_says_how_to_get_it(tmp_path, monkeypatch):
    with pytest.raises(CrossviewError, match=r"hf download.*set sam2.model=DIR"):
        parts(segmenter="sam2_grid", sam2__model=str(tmp_path)).segmenter  # noqa: B018
    monkeypatch.setitem(sys.modules, "transformers", None)
    monkeypatch.delitem(sys.modules, "crossview_localiser.segmentation.dinov2", raising=False)
    monkeypatch.delattr("crossview_localiser.segmentation.dinov2", raising=False)
    with pytest.raises(CrossviewError, match=r"needs transformers.*pip install '.\[foundation\]'"):
        parts(segmenter="dinov2").segmenter  # noqa: B018
