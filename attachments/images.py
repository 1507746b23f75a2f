"""Turn any image into one that every provider takes, and that carries no hidden metadata."""

import io
import math
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from turnlog.errors import ImageError

with suppress(ImportError):
    import pillow_heif

    pillow_heif.register_heif_opener()

MAX_INPUT_BYTES = 50 * 2**20
MAX_INPUT_PIXELS = 64_000_000
MAX_BYTES = 4 * 2**20
MAX_PIXELS = 2048 * 2048
MAX_SIDE = 8000

Image.init()
_READ: list[str] = [
    f for f in ("JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF", "AVIF", "HEIF") if f in Image.OPEN
]
_SENT = {"JPEG", "PNG", "GIF", "WEBP"}
_MEDIA_TYPES = {Image.MIME[name] for name in _READ} | {"image/jpg"}
_ALIASES = {"image/jpg": "image/jpeg", "image/mpo": "image/jpeg", "image/apng": "image/png"}
# What Pillow reports of a file's own structure. Anything else is metadata.
_STRUCTURAL = {
    *("jfif", "jfif_version", "jfif_unit", "jfif_density", "dpi", "progressive", "progression"),
    *("interlace", "aspect", "srgb", "transparency"),
    *("version", "background", "loop", "duration", "timestamp"),
}


class Picture(Struct, frozen=True):
    """`data` is None where the original needs no change."""

    data: bytes | None
    media_type: str
    width: int
    height: int


def is_image(path: Path) -> bool:
    """Whether the file starts like an image that we read."""
    try:
        Image.open(path, formats=_READ).close()
    except Exception as error:
        return not isinstance(error, UnidentifiedImageError)
    return True


def normalise(path: Path, name: str, media_type: str | None = None) -> Picture | None:
    """The image in a file, or None if the file neither is one nor claims to be.

    The content decides, since extensions are often wrong. A declared `media_type` must match it.
    """
    by_name = Image.registered_extensions().get(Path(name).suffix.lower())
    claimed = media_type in _MEDIA_TYPES or by_name in _READ
    try:
        image = Image.open(path, formats=_READ)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise _too_many_pixels(name) from error
    except Exception as error:
        if not claimed:
            return None
        unknown = isinstance(error, UnidentifiedImageError)
        raise _damaged(
            name, "its content is not in any image format" if unknown else error
        ) from error

    with image:
        if image.format == "TIFF" and getattr(image, "is_animated", False):
            return None  # Its pages are a document, of which a picture would show only the first.
        found = Image.MIME[image.format or ""]
        found = _ALIASES.get(found, found)
        if media_type in _MEDIA_TYPES and _ALIASES.get(media_type, media_type) != found:
            raise ImageError(f"{name} is declared as {media_type}, but its content is {found}")
        size = path.stat().st_size
        if size > MAX_INPUT_BYTES:
            raise ImageError(
                f"{name} is over the limit of {MAX_INPUT_BYTES >> 20} MiB for an image"
            )
        if image.width * image.height > MAX_INPUT_PIXELS:
            raise _too_many_pixels(name)
        try:
            if _is_clean(image, path, size):
                return Picture(None, found, image.width, image.height)
            return _encoded(_upright_srgb(image), lossless=image.format in ("PNG", "GIF", "BMP"))
        except Exception as error:  # Decoders raise many types on bad data.
            raise _damaged(name, error) from error


def _is_clean(image: Image.Image, path: Path, size: int) -> bool:
    if image.format not in _SENT or size > MAX_BYTES or _fitted(image.size) != image.size:
        return False
    deep = any(";16" in str(tile.args) for tile in getattr(image, "tile", ()))
    image.load()  # This also finds the metadata that follows the pixels.
    segments = {marker for marker, _ in getattr(image, "applist", ())}
    return (
        not deep
        and image.mode in ("RGB", "RGBA", "L", "LA", "P")
        and image.info.keys() <= _STRUCTURAL
        and segments <= {"APP0"}
        and not getattr(image, "private_chunks", None)
        and not getattr(image, "is_animated", False)
        and _ends_with_its_image(path.read_bytes(), image.format)
    )


def _ends_with_its_image(data: bytes, form: str) -> bool:
    """Phones put video and depth maps after the end."""
    if form == "WEBP":
        return len(data) == 8 + int.from_bytes(data[4:8], "little")
    return data.endswith({"JPEG": b"\xff\xd9", "PNG": b"IEND\xaeB`\x82", "GIF": b"\0;"}[form])


def _upright_srgb(image: Image.Image) -> Image.Image:
    image.draft(None, _fitted(image.size))  # A JPEG decodes faster at a fraction of its size.
    profile = image.info.get("icc_profile")
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):
        # A plain conversion clips 16-bit values, which turns nearly all of them white.
        image = image.convert("I").point(lambda value: value / 257).convert("L")
    elif image.mode == "F":
        image = image.point(lambda value: value * 255).convert("L")
    alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
    if image.mode not in ("RGB", "L", "CMYK", "LAB"):
        image = image.convert("RGBA").convert("RGB")
    if profile:
        # A profile that is broken, or made for other pixels, is no reason to refuse the picture.
        with suppress(ImageCms.PyCMSError, OSError):
            source, srgb = io.BytesIO(profile), ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, source, srgb, outputMode="RGB") or image
    image = image.convert("RGB")
    if alpha and alpha.getextrema() != (255, 255):
        image.putalpha(alpha)
    image.info = {}
    return image


def _encoded(image: Image.Image, *, lossless: bool) -> Picture:
    """Screenshots and drawings stay lossless where they fit. Shrinking further comes last."""
    forms = ["PNG"] if lossless else []
    forms.append("WEBP" if image.mode == "RGBA" else "JPEG")
    size = _fitted(image.size)
    while True:
        scaled = image.resize(size, Image.Resampling.LANCZOS, reducing_gap=3)
        for form in forms:
            scaled.save(buffer := io.BytesIO(), form, quality=90)
            if buffer.tell() <= MAX_BYTES:
                return Picture(buffer.getvalue(), Image.MIME[form], *size)
        size = _scaled(size, 0.8)


def _fitted(size: tuple[int, int]) -> tuple[int, int]:
    return _scaled(size, min(1, math.sqrt(MAX_PIXELS / math.prod(size)), MAX_SIDE / max(size)))


def _scaled(size: tuple[int, int], factor: float) -> tuple[int, int]:
    return max(1, int(size[0] * factor)), max(1, int(size[1] * factor))


def _damaged(name: str, cause: object) -> ImageError:
    return ImageError(f"{name} is a damaged image and cannot be decoded: {cause}")


def _too_many_pixels(name: str) -> ImageError:
    return ImageError(f"{name} is over the limit of {MAX_INPUT_PIXELS // 10**6} megapixels")
