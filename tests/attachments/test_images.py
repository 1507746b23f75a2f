import io
import json
import random
import struct
import zlib

import pytest
from PIL import Image, ImageCms, PngImagePlugin

from tests.conftest import ROOT
from tests.samples import picture, staged
from turnlog import FileBlock, ImageBlock, errors

CORPUS = ROOT.parent / "shared" / "corpus"


@pytest.fixture
def sent(store):
    """The block, and the image that a model would get."""

    def attach(data, name="image"):
        block = store.attach(data, name)
        image = Image.open(io.BytesIO(store.objects.read(block.attachment_id)))
        assert (image.size, Image.MIME[image.format]) == (
            (block.width, block.height),
            block.media_type,
        )
        assert store.objects.read(block.original_id) == data
        return block, image

    return attach


def saved(image, form, **options):
    image.save(buffer := io.BytesIO(), form, **options)
    return buffer.getvalue()


@pytest.mark.parametrize("form", ["PNG", "JPEG", "GIF", "WEBP"])
def test_a_clean_image_passes_unchanged(sent, form):
    block, _ = sent(picture(form))
    assert block.attachment_id == block.original_id


def test_a_photo_is_turned_upright_and_loses_its_metadata(sent):
    photo = Image.new("RGB", (40, 20), "blue")
    photo.paste("red", (0, 0, 20, 20))
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x013B: "SECRET"})
    _, image = sent(saved(photo, "JPEG", exif=exif))
    assert image.size == (20, 40)
    assert image.getpixel((10, 5))[0] > 200 > image.getpixel((10, 35))[0]
    assert not image.getexif()


def png_with_text():
    info = PngImagePlugin.PngInfo()
    info.add_text("Author", "SECRET")
    return picture(pnginfo=info)


@pytest.mark.parametrize(
    "data",
    [
        png_with_text(),
        picture("JPEG", comment=b"SECRET"),
        picture("GIF", comment=b"SECRET"),
        picture("WEBP", xmp=b"SECRET"),
        *(picture(form) + b"SECRET" for form in ("PNG", "JPEG", "GIF", "WEBP")),
    ],
    ids=range(8),
)
def test_hidden_data_is_stripped(store, data):
    assert b"SECRET" in data
    assert b"SECRET" not in store.objects.read(store.attach(data).attachment_id)


@pytest.mark.parametrize(
    ("data", "pixel"),
    [
        (picture("PNG", mode="I;16", color=32896), (128, 128, 128, 255)),
        (picture("TIFF", mode="CMYK", color=(255, 0, 0, 0)), (0, 255, 255, 255)),
        (picture("BMP"), (255, 0, 0, 255)),
        (picture("PNG", (3000, 3000), "RGBA", (0, 0, 255, 128)), (0, 0, 255, 128)),
        (
            picture(icc_profile=ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()),
            (255, 0, 0, 255),
        ),
        (picture(icc_profile=b"broken"), (255, 0, 0, 255)),
    ],
    ids=range(6),
)
def test_colours_come_out_as_8_bit_srgb(sent, data, pixel):
    _, image = sent(data)
    assert image.convert("RGBA").getpixel((1, 1)) == pytest.approx(pixel, abs=3)


def test_an_animation_is_reduced_to_its_first_frame(sent):
    _, image = sent(picture("GIF", save_all=True, append_images=[Image.new("RGB", (8, 6), "blue")]))
    assert (image.n_frames, image.convert("RGB").getpixel((0, 0))) == (1, (255, 0, 0))


def test_a_large_image_is_scaled_to_both_limits(sent):
    noise = Image.frombytes("RGB", (3000, 1500), random.Random(0).randbytes(3000 * 1500 * 3))
    block, _ = sent(saved(noise, "BMP"))
    assert block.width * block.height <= 2048 * 2048
    assert block.bytes <= 4 * 2**20
    assert block.width / block.height == pytest.approx(2, abs=0.01)


def png_claiming(width, height):
    data = picture()
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


@pytest.mark.parametrize(
    ("data", "name", "cause"),
    [
        (picture("JPEG", (200, 200))[:-300], "cut.jpg", "cut.jpg is a damaged image"),
        (picture("PNG", (200, 200))[:-60], "no-extension", "damaged image"),
        (b"<html>", "photo.JPG", "not in any image format"),
        (b"", "empty.png", "not in any image format"),
        (png_claiming(9000, 8000), "wide.png", "64 megapixels"),
        (png_claiming(60000, 60000), "bomb.png", "64 megapixels"),
        (picture() + bytes(50 * 2**20), "heavy.png", "50 MiB"),
    ],
    ids=range(7),
)
def test_a_bad_image_is_refused_and_leaves_nothing(home, store, data, name, cause):
    with pytest.raises(errors.ImageError, match=cause):
        store.attach(data, name)
    assert staged(home) == list(home.glob("attachments/v1/file-objects/*/*")) == []
    assert isinstance(store.attach(data, name, as_file=True), FileBlock)


def test_content_outranks_the_name_but_must_match_a_declared_type(store):
    assert store.attach(picture(), "wrong.jpg").media_type == "image/png"
    assert isinstance(store.attach(b"BMW sales rose.\n" * 9, "cars.txt"), FileBlock)
    assert isinstance(store.attach(b"GIF89a is an image format.\n" * 9, "notes.txt"), FileBlock)
    with pytest.raises(errors.ImageError, match="declared as image/jpeg"):
        store.attach(picture(), media_type="image/jpeg")


def test_a_message_holds_twenty_images(store, session):
    image = store.attach(picture())
    session.say("", [image] * 20)
    with pytest.raises(errors.ImageError, match="has 21"):
        session.say("", [image] * 21)


@pytest.mark.skipif(not CORPUS.is_dir(), reason="the public corpus is not beside this checkout")
def test_public_images_come_out_upright(store):
    manifest = json.loads((CORPUS / "manifest.json").read_text())
    images = [e for e in manifest if e["outcome"] == "image" and not e["file"].endswith(".heic")]
    assert images
    for entry in images:
        block = store.attach(CORPUS / entry["file"])
        assert isinstance(block, ImageBlock)
        assert [block.width, block.height] == entry["upright_size"]
