"""Write the image files of internal/dataset/imaging/testdata, and what Pillow reads from them.

Run from the repository's root, with Pillow, NumPy and torchvision installed.
"""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps
from torchvision import transforms  # type: ignore[import-untyped]

FOLDER = Path("internal/dataset/imaging/testdata")
ORIENTATION_TAG = 0x0112


def gradient() -> Image.Image:
    """Return a smooth picture with no symmetry, which lossy formats keep well."""
    y, x = np.mgrid[:16, :24]
    return Image.fromarray(np.dstack([40 + 6 * x, 60 + 8 * y, 220 - 3 * (x + y)]).astype(np.uint8))


def exif(orientation: int) -> Image.Exif:
    """Return EXIF data that holds only an orientation."""
    data = Image.Exif()
    data[ORIENTATION_TAG] = orientation
    return data


def as_shown(path: Path) -> Image.Image:
    """Return a file's picture upright, in 8-bit colour, and on white."""
    picture = ImageOps.exif_transpose(Image.open(path))
    if picture.mode == "I;16":
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    white = Image.new("RGBA", picture.size, "white")
    return Image.alpha_composite(white, picture.convert("RGBA")).convert("RGB")


def record_formats() -> None:
    """Write one file of each kind that real folders hold."""
    colour = gradient()
    grey = colour.convert("L")
    clear = colour.copy()
    clear.putalpha(grey)
    files: dict[str, tuple[Image.Image, dict[str, Any]]] = {
        "plain.jpg": (colour, {"quality": 95}),
        "progressive.jpg": (colour, {"quality": 95, "progressive": True, "subsampling": "4:2:2"}),
        "grey.jpg": (grey, {"quality": 95}),
        "cmyk.jpg": (colour.convert("CMYK"), {"quality": 95}),
        "turned.jpg": (colour, {"quality": 95, "exif": exif(6)}),
        "png-named.JPEG": (colour, {"format": "PNG"}),
        "alpha.png": (clear, {}),
        "palette.png": (colour.quantize(16), {}),
        "16-bit.png": (Image.fromarray(np.asarray(grey).astype(np.uint16) * 256 + 99), {}),
        "lossy.webp": (colour, {"quality": 98}),
        "lossy-alpha.webp": (clear, {"quality": 98}),
        "turned.webp": (colour, {"lossless": True, "exif": exif(8)}),
    }
    files |= {f"orientation-{n}.png": (colour, {"exif": exif(n)}) for n in range(1, 9)}
    for name, (picture, options) in files.items():
        picture.save(FOLDER / name, **options)
    shown: dict[str, Any] = {name: np.asarray(as_shown(FOLDER / name)) for name in files}
    np.savez_compressed(FOLDER / "shown.npz", **shown)


def record_resizing() -> None:
    """Write torchvision's Resize and CenterCrop of a noisy picture: wide, tall and grey."""
    noise = np.random.default_rng(0).integers(0, 256, (19, 30, 3), dtype=np.uint8)
    originals = {"wide": noise, "tall": noise.transpose(1, 0, 2), "grey": noise[..., 0]}
    arrays: dict[str, Any] = dict(originals)
    for name, pixels in originals.items():
        for size in (5, 12, 19, 27):
            resized = transforms.Resize(size)(Image.fromarray(pixels))
            arrays[f"{name}-{size}"] = np.asarray(transforms.CenterCrop(size)(resized))
    np.savez_compressed(FOLDER / "resized.npz", **arrays)


def record_crops() -> None:
    """Write the corner of a CenterCrop that is smaller than the Resize before it."""
    noise = np.random.default_rng(1).integers(0, 256, (20, 28), dtype=np.uint8)
    arrays: dict[str, Any] = {"noise": noise}
    for length in range(20, 29):
        for resize, crop in ((16, 12), (16, 13), (16, 14), (16, 15), (48, 42)):
            for suffix, pixels in (("", noise[:, :length]), ("-tall", noise[:, :length].T)):
                cut = transforms.CenterCrop(crop)(transforms.Resize(resize)(Image.fromarray(pixels)))
                arrays[f"{length}-{resize}-{crop}{suffix}"] = np.asarray(cut)[:4, :4]
    np.savez_compressed(FOLDER / "cropped.npz", **arrays)


if __name__ == "__main__":
    record_formats()
    record_resizing()
    record_crops()
